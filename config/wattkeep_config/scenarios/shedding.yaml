# A full hall is ordered down by about 40% with no notice, for five minutes. Inference must keep its
# speed, so caps cannot get there, and jobs that allow it are stopped.
version: 1
name: shedding
site: mixed
duration: 15m
settings:
  scheduling: {enabled: true, lowest_cap: 0, max_shed: 0.9}
jobs:
  - {name: serve, share: 0.1, priority: 200, weight: 2, min_cap: 550W, demand: 0.7, swing: 0.1}
  - {name: pretrain, share: 0.3, priority: 100, weight: 1.5, pretraining: true, shed: requeue, step: 0.9s}
  - &tune {name: tune-1, share: 0.12, priority: 50, shed: requeue, step: 0.7s}
  - {<<: *tune, name: tune-2, share: 0.08}
  - &batch {name: batch-1, share: 0.14, priority: 10, shed: suspend, step: 0.5s}
  - {<<: *batch, name: batch-2, share: 0.1}
  - {<<: *batch, name: batch-3, share: 0.08}
  - {<<: *batch, name: batch-4, share: 0.05}
  - {<<: *batch, name: batch-5, share: 0.03}
events:
  - {event: curtail, to: 0.468, ramp_per_min: 10, notice: 0s, at: 3m, until: 8m}
