# Five minutes with a little of everything. A large job swings the site at about 0.1 Hz, a burst of
# batch work overloads the MSBs, one NIC port dies and another flaps.
version: 1
name: demo
site: hall
duration: 5m
plant: {polling: [1s, 1s], actuation: [2s, 3s], job_mix: 0.1}
jobs:
  - name: pretrain
    share: 0.4
    priority: 100
    pretraining: true
    demand: 0.92
    step: 9.5s
    communication: 0.2
    swing: 0.2
  - {name: finetune, share: 0.25, priority: 50, demand: 0.92, step: 0.5s, checkpoint_every: 260s}
  - {name: batch, share: 0.35, priority: 10, step: 0.25s, at: 60s, until: 210s}
events:
  - {event: link-down, at: 30s, until: 110s}
  - {event: link-flap, at: 190s, until: 230s}
