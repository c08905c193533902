# Meta's GB200 rack: 72 GPUs over a pair, about 120 kW a pair, two shelves of six PSUs in each.
# Assumed: idle power, the load beside the GPUs, and the speed curve, which is fitted to the few
# points in arXiv 2605.24461.
version: 1
name: catalina
gpu: GB200
gpus_per_rack: 36
memory_gb: 192
min_cap: 200W
max_cap: 1200W
idle: 140W
rack_load: 17kW
psus_per_rack: 12
psu_rating: 5.5kW
cooling: air-assisted liquid
relative_speed: 2.553 # The published 2.4 at 960 W, over the 0.94 below.
speed_curve:
  - [200W, 0.08]
  - [400W, 0.33]
  - [600W, 0.6]
  - [800W, 0.82]
  - [900W, 0.9]
  - [960W, 0.94]
  - [1000W, 0.95]
  - [1020W, 0.957]
  - [1120W, 0.985]
  - [1200W, 1]
