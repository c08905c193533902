# From `wattkeep schedule train`. Its figures are simulated, and are against FGD's.
version: 1
levels:
- below: 0.45
  fragmentation: 1.0
  stranding: 0.044
  power: 0.12
  risk: 0.067
  turnover: 3
- below: 0.75
  fragmentation: 1.0
  stranding: 2.1
  power: 1.3
  risk: 0.0033
  turnover: 3
- below: 1.0
  fragmentation: 1.0
  stranding: 0.29
  power: 0.14
  risk: 0.054
  turnover: 2
risk:
  heat: 6.0
  faults_to_double: 1.0
trained:
  seed: 0
  nodes: 400
  tasks: 4000
  bound: 2.0
  population: 3
  generations: 1
  levels:
  - load: 0.3
    power: 0.8125
    failures: 0.4201
    fill_gap: 0.0045
    keeps_bound: true
  - load: 0.6
    power: 0.8226
    failures: 0.742
    fill_gap: 0.0097
    keeps_bound: true
  - load: 0.9
    power: 0.9709
    failures: 0.8335
    fill_gap: 0.009
    keeps_bound: true
