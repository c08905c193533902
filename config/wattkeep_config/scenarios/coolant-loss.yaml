# A site with room to spare. One rack's coolant falls to a tenth of its flow for two minutes.
version: 1
name: coolant-loss
site: hall
duration: 10m
jobs:
  - {name: pretrain, share: 0.4, priority: 100, pretraining: true, demand: 0.75, step: 0.9s}
  - {name: finetune, share: 0.3, priority: 50, per_msb: true, demand: 0.75, step: 0.7s}
  - {name: batch, share: 0.3, priority: 10, per_msb: true, demand: 0.75, step: 0.5s}
events:
  - {event: coolant-loss, flow: 0.1, at: 60s, until: 180s}
