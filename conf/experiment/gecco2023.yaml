# @package _global_
title: Yagoubi and Bederina (GECCO 2023), Table 1
scoring: gecco2023
# The paper says 10 variables throughout, but its figures fit jMetalPy's 30 for F2-F5 and F9.
problems:
  - zdt1
  - zdt2
  - zdt3
  - zdt6
  - {name: lz09_f1, definition: jmetalpy, variables: 10}
  - {name: lz09_f2, definition: jmetalpy, variables: 30}
  - {name: lz09_f3, definition: jmetalpy, variables: 30}
  - {name: lz09_f4, definition: jmetalpy, variables: 30}
  - {name: lz09_f5, definition: jmetalpy, variables: 30}
  - {name: lz09_f7, definition: jmetalpy, variables: 10}
  - {name: lz09_f8, definition: jmetalpy, variables: 10}
  - {name: lz09_f9, definition: jmetalpy, variables: 30}
algorithms:
  - nsga2
  - {name: svr_nsga2, label: N_iter=1, generations: 1}
  - {name: svr_nsga2, label: N_iter=3, generations: 3}
  - {name: svr_nsga2, label: N_iter=6, generations: 6}
  - {name: svr_nsga2, label: N_iter=10, generations: 10}
  - {name: adaptive_svr_nsga2, label: adaptive}
budget: 15000
runs: 11
directory: out/gecco2023
