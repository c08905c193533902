# A hall that asks for about 103% of its four UPSs' rating. One of them dies for five minutes,
# which adds a third to the load of the others.
version: 1
name: ups-loss
site: mixed
duration: 10m
jobs:
  - {name: pretrain, share: 0.4, priority: 100, pretraining: true, demand: 0.9, step: 0.9s}
  - {name: finetune, share: 0.3, priority: 50, per_msb: true, demand: 0.9, step: 0.7s}
  - {name: batch, share: 0.3, priority: 10, per_msb: true, demand: 0.9, step: 0.5s}
events:
  - {event: feed-loss, level: ups, at: 90s, until: 390s}
