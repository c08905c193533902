# A full site at about 93% of its rating is ordered down to 80% for three minutes, at 10% a minute.
version: 1
name: curtailment
site: hall
duration: 11m
jobs:
  - {name: pretrain, share: 0.4, priority: 100, pretraining: true, demand: 0.75, step: 0.9s}
  - {name: finetune, share: 0.3, priority: 50, per_msb: true, demand: 0.75, step: 0.7s}
  - {name: batch, share: 0.3, priority: 10, per_msb: true, demand: 0.75, step: 0.5s}
events:
  - {event: curtail, to: 0.8, ramp_per_min: 0.1, notice: 2m, at: 3m, until: 6m}
