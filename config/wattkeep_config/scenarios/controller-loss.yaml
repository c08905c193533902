# Commands stop reaching the hosts. The site goes to full demand while their leases still run.
# `--set lease.fallback=false` turns the safeguard off.
version: 1
name: controller-loss
site: hall
duration: 10m
jobs:
  - {name: pretrain, share: 0.35, priority: 100, pretraining: true, step: 0.9s}
  - {name: finetune, share: 0.215, priority: 50, per_msb: true, step: 0.7s}
  - {name: batch, share: 0.435, priority: 10, per_msb: true, step: 0.5s, at: 61s}
events:
  - {event: controller-loss, at: 1m, until: 7m}
