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
  # The authors' model and constants.
  - {name: m1_2, label: tr_nsga2_as_published, region: adaptive, initial_radius: 1, largest_radius: 1, neighbours: 5,
     shrink: 0.75, grow: 1.1, shrink_below: 0.9, grow_above: 1.05}
  - {name: krvea, only: [zdt1, zdt2, zdt3, zdt4, zdt4_5_variables, zdt6]}
  - {name: krvea, label: krvea_as_published, penalty_rate: 2, trend: linear,
     only: [zdt1, zdt2, zdt3, zdt4, zdt4_5_variables, zdt6]}
runs: 11
directory: out/trust_region
