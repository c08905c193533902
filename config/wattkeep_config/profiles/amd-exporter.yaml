# AMD's Device Metrics Exporter. It is often set to put `amd_` before every name.
metrics:
  - amd_gpu_*
  - gpu_*package_power
  - gpu_power_usage
  - gpu_junction_temperature
  - gpu_gfx_activity
# A split GPU's power stands with its first partition. The others have ids of their own, and read 0.
partition_tag: gpu_partition_id
# The power of the whole board, repeated for each of its GPUs.
owns: [gpu_ubb_power]
# Which of these a card has depends on its model, and older exporters give 0 for the others.
rules:
  - reads: gpu_power
    level: processor
    zero_is_absent: true
    fields:
      - gpu_package_power
      - gpu_average_package_power
      - amd_gpu_package_power
      - amd_gpu_average_package_power
  - reads: gpu_power
    level: processor
    zero_is_absent: true
    spare: true
    fields: [gpu_power_usage, amd_gpu_power_usage]
  - reads: gpu_temperature
    zero_is_absent: true
    fields: [gpu_junction_temperature, amd_gpu_junction_temperature]
