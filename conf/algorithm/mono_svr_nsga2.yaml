name: mono_svr_nsga2
