name: zdt1
