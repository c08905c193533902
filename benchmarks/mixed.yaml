# A full site, on which two GPUs in five ask for only 65% of their highest limit.
version: 1
name: mixed
duration: 10m
jobs:
  - {name: hot, share: 0.6, step: 0.9s}
  - {name: mild, share: 0.4, per_msb: true, demand: 0.65, step: 0.6s}
