# A hall at about 94% of its UPSs' rating. After a minute, a third more load lands on one line of
# one UPS. Its total does not change, so only the line's own current shows the overload.
version: 1
name: phase-imbalance
site: mixed
duration: 10m
jobs:
  - {name: pretrain, share: 0.4, priority: 100, pretraining: true, demand: 0.78, step: 0.9s}
  - {name: finetune, share: 0.3, priority: 50, per_msb: true, demand: 0.78, step: 0.7s}
  - {name: batch, share: 0.3, priority: 10, per_msb: true, demand: 0.78, step: 0.5s}
events:
  - {event: line-shift, by: 0.35, at: 60s}
