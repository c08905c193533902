# One job on half the site, at 960 W with a 35% swing every 2 s, seen by MSB meters at 120 Hz and
# held to the example profile `ercot`. It starts after 20 s.
# `--set smoother.enabled=false` shows the same without floors.
version: 1
name: oscillation
site: 150mw
duration: 10m
plant: {msb_hz: 120}
settings:
  dimmer: {gpu_limit_w: 960W}
  grid: {profile: ercot}
jobs:
  - name: pretrain
    share: 0.5
    priority: 100
    pretraining: true
    demand: 0.8
    step: 2s
    communication: 0.3
    swing: 0.35
    at: 20s
