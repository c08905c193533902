# From `wattkeep schedule train`. Its figures are simulated, and are against FGD's.
version: 1
levels:
- below: 0.45
  fragmentation: 1.0
  stranding: 0.32
  power: 0.46
  risk: 0.19
  turnover: 2
- below: 0.75
  fragmentation: 1.0
  stranding: 0.16
  power: 0.11
  risk: 0.0086
  turnover: 2
- below: 1.0
  fragmentation: 1.0
  stranding: 0.77
  power: 0.008
  risk: 0.4
  turnover: 3
risk:
  heat: 6.0
  faults_to_double: 1.0
trained:
  seed: 0
  nodes: 400
  tasks: 4000
  bound: 0.8
  population: 12
  generations: 8
  levels:
  - load: 0.3
    power: 0.8098
    failures: 0.4298
    fill_gap: 0.0037
    keeps_bound: true
  - load: 0.6
    power: 0.8271
    failures: 0.7065
    fill_gap: 0.0095
    keeps_bound: true
  - load: 0.9
    power: 1.0074
    failures: 0.7754
    fill_gap: 0.0191
    keeps_bound: true
