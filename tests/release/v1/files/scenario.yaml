version: 1
name: lab-day
duration: 260s
plant: {polling: [1s, 1s], actuation: [2s, 2s]}
jobs:
  - {name: pretrain, share: 0.5, priority: 100, pretraining: true, step: 6s, swing: 0.2}
  - {name: batch, share: 0.5, priority: 10, step: 0.5s, at: 40s}
events:
  - {event: link-down, at: 170s, until: 210s}
settings:
  lease: {lease_s: 20s}
