name: nsga2
