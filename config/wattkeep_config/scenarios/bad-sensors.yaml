# Every meter fails, with three in ten PSUs and hosts. Then the site goes to full demand.
# `--set dimmer.worst_case=false` turns the safeguard off.
version: 1
name: bad-sensors
site: hall
duration: 10m
jobs:
  - {name: pretrain, share: 0.35, priority: 100, pretraining: true, step: 0.9s}
  - {name: finetune, share: 0.215, priority: 50, per_msb: true, step: 0.7s}
  - {name: batch, share: 0.435, priority: 10, per_msb: true, step: 0.5s, at: 2m}
events:
  - {event: sensors-out, meters: 1, psus: 0.3, hosts: 0.3, at: 90s, until: 8m}
