command: ["{{python}}", solver.py, case.txt]
template: case.txt.template
timeout: 30
variables:
  spring: {real: [8000, 80000], log: true, unit: N/m}
  damping: {real: [200, 6000], log: true, unit: N s/m}
  clicks: {integer: [2, 12]}
  tyre: {choice: [soft, standard, run-flat]}
objectives:
  shaking: {direction: minimise, unit: m/s^2}
  travel: {direction: minimise, unit: mm}
constraints:
  load_variation: "<= 0.2"
require:
  - 300 * 9.81 / spring <= 0.25
