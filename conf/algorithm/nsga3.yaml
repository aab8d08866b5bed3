name: nsga3
