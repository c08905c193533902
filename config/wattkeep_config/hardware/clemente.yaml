# Meta's GB300 rack: 72 GPUs, about 135 kW.
# Assumed: the lowest limit, idle power, the PSU count, and Catalina's speed curve, scaled.
version: 1
name: clemente
gpu: GB300
gpus_per_rack: 72
memory_gb: 288
min_cap: 235W
max_cap: 1400W
idle: 160W
rack_load: 34.2kW
psus_per_rack: 36
psu_rating: 5.5kW
cooling: air-assisted liquid
speed_curve:
  - [233W, 0.08]
  - [467W, 0.33]
  - [700W, 0.6]
  - [933W, 0.82]
  - [1050W, 0.9]
  - [1120W, 0.94]
  - [1167W, 0.95]
  - [1190W, 0.957]
  - [1307W, 0.985]
  - [1400W, 1]
