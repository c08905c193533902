# A server with NVIDIA's HGX B200 board: eight B200 of up to 1000 W and 180 GB.
# Assumed: four in a rack, their PSUs, the lowest limit, idle power, the load beside the GPUs, the
# speed against an H100, and Catalina's speed curve, scaled.
version: 1
name: hgx-b200
gpu: B200
gpus_per_rack: 32
memory_gb: 180
min_cap: 200W
max_cap: 1000W
idle: 140W
rack_load: 18kW
psus_per_rack: 24
psu_rating: 5.25kW
cooling: air
relative_speed: 2.2
speed_curve:
  - [167W, 0.08]
  - [333W, 0.33]
  - [500W, 0.6]
  - [667W, 0.82]
  - [750W, 0.9]
  - [800W, 0.94]
  - [833W, 0.95]
  - [850W, 0.957]
  - [933W, 0.985]
  - [1000W, 1]
