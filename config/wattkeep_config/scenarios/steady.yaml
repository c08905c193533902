# Every rack at full demand from the first second: about 110% of the MSBs' rating.
# The weight counts only where priorities are set aside, as under the policy `weights`.
version: 1
name: steady
site: hall
duration: 10m
jobs:
  - {name: pretrain, share: 0.4, priority: 100, weight: 1.5, pretraining: true, step: 0.9s}
  - {name: finetune, share: 0.3, priority: 50, per_msb: true, step: 0.7s}
  - {name: batch, share: 0.3, priority: 10, per_msb: true, step: 0.5s}
