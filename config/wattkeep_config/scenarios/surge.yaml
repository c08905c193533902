# Twenty minutes at about 85% of the MSBs' rating. For five minutes in the middle, batch work fills
# the idle racks, and full demand is about 110%.
# The weight counts only where priorities are set aside, as under the policy `weights`.
version: 1
name: surge
site: hall
duration: 20m
jobs:
  - {name: pretrain, share: 0.35, priority: 100, weight: 1.5, pretraining: true, step: 0.9s}
  - {name: finetune, share: 0.215, priority: 50, per_msb: true, step: 0.7s, checkpoint_every: 7m}
  - {name: batch, share: 0.435, priority: 10, per_msb: true, step: 0.5s, at: 450s, until: 750s}
