name: svr_nsga2
