# The GPUs of this host, as their driver described them.
version: 1
name: $name
gpu: $name
min_cap: $min_cap
max_cap: $max_cap # Their default limit, which wattkeep never goes above.

# The rest is assumed. It matters to simulations and plans, and to the speeds that pages show.
gpus_per_rack: $gpus
memory_gb: 80
idle: $idle
rack_load: 0W
psus_per_rack: 1
psu_rating: 1MW
cooling: air
speed_curve: $speed_curve # The H100's, scaled: pairs of a limit and the speed there.
