# NVIDIA's DGX H100: eight H100 SXM of 200 to 700 W, six PSUs of 3.3 kW, and 10.2 kW at most.
# Assumed: four in a rack, idle power, and Catalina's speed curve, scaled.
version: 1
name: dgx-h100
gpu: H100 SXM
gpus_per_rack: 32
memory_gb: 80
min_cap: 200W
max_cap: 700W
idle: 80W
rack_load: 18.4kW # What the four draw at most beside their GPUs.
psus_per_rack: 24
psu_rating: 3.3kW
cooling: air
relative_speed: 1
speed_curve:
  - [117W, 0.08]
  - [233W, 0.33]
  - [350W, 0.6]
  - [467W, 0.82]
  - [525W, 0.9]
  - [560W, 0.94]
  - [583W, 0.95]
  - [595W, 0.957]
  - [653W, 0.985]
  - [700W, 1]
