# NVIDIA's GB200 NVL72: 72 GPUs of up to 1200 W in one liquid-cooled rack of about 120 kW, with
# eight shelves of six PSUs of 5.5 kW.
# Assumed: idle power, the load beside the GPUs, and Catalina's speed and its curve.
version: 1
name: gb200-nvl72
gpu: GB200
gpus_per_rack: 72
memory_gb: 192
min_cap: 200W
max_cap: 1200W
idle: 140W
rack_load: 34kW
psus_per_rack: 48
psu_rating: 5.5kW
cooling: facility liquid
relative_speed: 2.553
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
