# @package _global_
title: Roy, Hussein, Blank and Deb (EMO 2019), the trust-region table
scoring: trust_region
# Budgets are the slides'. Initial designs are from the authors' code.
problems:
  - zdt1
  - zdt2
  - zdt3
  - zdt4
  - {name: zdt4, label: zdt4_5_variables, variables: 5, budget: 1000}
  - zdt6
  - bnh
  - srn
  - {name: tnk, settings: {initial: 200}}
  - {name: osy, settings: {initial: 200}}
  - welded_beam
  - {name: c2dtlz2, budget: 1500, settings: {initial: 700}}
algorithms:
  - nsga2
  - m1_2
  - tr_nsga2
  # The authors' code searches longer and more finely than their slides say.
  - {name: tr_nsga2, label: code_search, generations: 300, crossover_eta: 20, only: [bnh, srn, tnk, osy, welded_beam]}
  - {name: krvea, only: [zdt1, zdt2, zdt3, zdt4, zdt4_5_variables, zdt6]}
runs: 11
directory: out/trust_region
