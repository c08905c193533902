# Something for every panel, with a link fault and some alerts still open at the end.
version: 1
name: eventful
site: hall
duration: 200s
plant: {msb_hz: 10}
settings:
  grid: {profile: strict-grid.yaml}
jobs:
  - {name: train, share: 0.5, priority: 100, pretraining: true, step: 4s, communication: 0.3}
  - {name: batch, share: 0.5, priority: 10, step: 0.25s, at: 60s}
events:
  - {event: link-down, at: 10s, until: 50s}
  - {event: link-down, at: 30s}
  - {event: curtail, to: 0.9, ramp_per_min: 0.5, notice: 10s, at: 140s, until: 10m}
