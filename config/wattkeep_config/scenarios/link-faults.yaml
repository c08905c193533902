# Every kind of trouble in the fabric, several at once, under jobs that communicate a lot.
# `--set fabric.reroute=false` shows the same without rerouting.
version: 1
name: link-faults
site: hall
duration: 7m
jobs:
  - {name: pretrain, share: 0.6, priority: 100, pretraining: true, demand: 0.75, communication: 0.3}
  - {name: finetune, share: 0.4, priority: 50, demand: 0.75, step: 0.5s, communication: 0.3}
events:
  - {event: link-down, at: 20s, until: 90s}
  - {event: link-loss, loss: 0.01, at: 40s, until: 200s, links: 2}
  - {event: link-loss, where: uplink, loss: 0.01, at: 50s, until: 180s, links: 2}
  - {event: congestion, where: uplink, at: 30s, until: 300s, links: 6}
  - {event: congestion, at: 100s, until: 160s, links: 2}
  - {event: link-flap, where: uplink, period: 9s, at: 70s, until: 260s, links: 3}
  - {event: switch-reboot, where: uplink, at: 120s, until: 210s}
  - {event: link-flap, period: 4s, at: 150s, until: 240s}
  - {event: link-down, where: long, at: 160s, until: 230s}
  - {event: link-errors, at: 220s, until: 290s}
  - {event: switch-reboot, where: port, at: 250s, until: 300s}
  - {event: host-reboot, at: 340s, until: 370s}
