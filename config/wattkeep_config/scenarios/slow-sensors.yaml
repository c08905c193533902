# A flat load of about 110% of the MSBs' rating. Hosts report a limit 15 to 25 s before it acts, and
# meters are 10 s late.
version: 1
name: slow-sensors
site: hall
duration: 10m
plant: {actuation: [15s, 25s], limits_reported_early: true, meter_delay: 10s}
jobs:
  - {name: pretrain, share: 0.4, step: 0.9s}
  - {name: finetune, share: 0.3, per_msb: true, step: 0.7s}
  - {name: batch, share: 0.3, per_msb: true, step: 0.5s}
