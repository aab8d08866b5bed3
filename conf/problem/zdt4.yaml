name: zdt4
