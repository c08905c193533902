version: 1
name: lab-gpu
gpu: Lab GPU
gpus_per_rack: 16
memory_gb: 80
min_cap: 200W
max_cap: 700W
idle: 80W
rack_load: 2kW
psus_per_rack: 4
psu_rating: 5.5kW
cooling: air
relative_speed: 1
speed_curve: [[200W, 0.3], [500W, 0.9], [700W, 1]]
