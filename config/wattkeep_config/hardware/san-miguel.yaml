# Meta's Vera Rubin rack: 72 GPUs, over 170 kW, all liquid-cooled.
# Assumed: everything else, with Catalina's speed curve, scaled.
version: 1
name: san-miguel
gpu: Vera Rubin
gpus_per_rack: 72
memory_gb: 288
min_cap: 300W
max_cap: 1800W
idle: 200W
rack_load: 42kW
psus_per_rack: 48
psu_rating: 5.5kW
cooling: facility liquid
speed_curve:
  - [300W, 0.08]
  - [600W, 0.33]
  - [900W, 0.6]
  - [1200W, 0.82]
  - [1350W, 0.9]
  - [1440W, 0.94]
  - [1500W, 0.95]
  - [1530W, 0.957]
  - [1680W, 0.985]
  - [1800W, 1]
