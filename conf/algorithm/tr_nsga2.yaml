name: tr_nsga2
