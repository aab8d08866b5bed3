name: adaptive_svr_nsga2
