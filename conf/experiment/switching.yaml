# @package _global_
title: Roy, Hussein, Blank and Deb (EMO 2019), adaptive switching
scoring: switching
problems:
  - zdt1
  - zdt2
  - zdt3
  - zdt4
  - {name: zdt4, label: zdt4_5_variables, variables: 5, budget: 1000}
  - zdt6
  - {name: dtlz2, budget: 1000, settings: {initial: 500}}
  - {name: dtlz4, budget: 2000, settings: {initial: 700}}
  - {name: dtlz5, budget: 1000, settings: {initial: 500}}
  - {name: dtlz7, budget: 1000, settings: {initial: 500}}
algorithms:
  - moead_ego
  - krvea
  - csea
  - gs_asm
  - gs_asm_as_published
  - {name: g_asm, only: [zdt3]}
  - {name: s_asm, only: [zdt3]}
runs: 11
directory: out/switching
