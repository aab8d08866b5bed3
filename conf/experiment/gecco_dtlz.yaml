# @package _global_
defaults:
  - gecco2023
  - _self_
title: The GECCO 2023 comparison on DTLZ, with one model for all objectives beside it
problems: [dtlz1, dtlz2, dtlz3, dtlz4, dtlz5, dtlz6, dtlz7]
algorithms:
  - nsga2
  - {name: svr_nsga2, label: N_iter=3, generations: 3}
  - {name: svr_nsga2, label: N_iter=6, generations: 6}
  - {name: svr_nsga2, label: N_iter=10, generations: 10}
  - {name: adaptive_svr_nsga2, label: adaptive}
  - {name: mono_svr_nsga2, label: one_model}
budget: 5000
directory: out/gecco_dtlz
