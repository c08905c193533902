version: 1
name: overload
duration: 8m
jobs:
  - {name: train, share: 0.5, priority: 100, pretraining: true}
  - {name: batch, share: 0.5, at: 30s, until: 150s}
