# A full site at about 93% of its rating. One panel dies for three minutes, which leaves six racks
# with half their PSUs. Later a rack loses four PSUs.
version: 1
name: feed-loss
site: hall
duration: 8m
jobs:
  - {name: pretrain, share: 0.4, priority: 100, pretraining: true, demand: 0.75, step: 0.9s}
  - {name: finetune, share: 0.3, priority: 50, per_msb: true, demand: 0.75, step: 0.7s}
  - {name: batch, share: 0.3, priority: 10, per_msb: true, demand: 0.75, step: 0.5s}
events:
  - {event: feed-loss, at: 90s, until: 270s}
  - {event: psu-loss, psus: 4, at: 330s, until: 420s}
