name: zdt3
