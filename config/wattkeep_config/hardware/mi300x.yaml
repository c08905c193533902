# A server with eight AMD Instinct MI300X of up to 750 W and 192 GB.
# Assumed: four in a rack, their PSUs, the lowest limit, idle power, the load beside the GPUs, the
# speed of an H100, and Catalina's speed curve, scaled.
version: 1
name: mi300x
gpu: MI300X
gpus_per_rack: 32
memory_gb: 192
min_cap: 250W
max_cap: 750W
idle: 130W
rack_load: 14kW
psus_per_rack: 24
psu_rating: 3kW
cooling: air
relative_speed: 1
speed_curve:
  - [125W, 0.08]
  - [250W, 0.33]
  - [375W, 0.6]
  - [500W, 0.82]
  - [562W, 0.9]
  - [600W, 0.94]
  - [625W, 0.95]
  - [638W, 0.957]
  - [700W, 0.985]
  - [750W, 1]
