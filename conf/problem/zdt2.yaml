name: zdt2
