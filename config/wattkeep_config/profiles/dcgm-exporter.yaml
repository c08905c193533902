# NVIDIA's dcgm-exporter, under DCGM's old and new field names.
metrics: [DCGM_*]
# It serves its last collection to every scrape.
repeats_readings: true
# DCGM has dozens of fields with "power" in their names. Only those below are readings.
owns: [DCGM_FI_*]
except: [DCGM_FI_DEV_CPU_*, DCGM_FI_DEV_MODULE_*, DCGM_FI_DEV_SYSIO_*, DCGM_FI_DEV_NVSWITCH_*]
rules:
  - reads: gpu_power
    fields: [DCGM_FI_DEV_POWER_USAGE, DCGM_FI_DEV_BOARD_POWER_WATTS]
  - reads: gpu_power
    fields: [DCGM_FI_DEV_POWER_USAGE_INSTANT, DCGM_FI_DEV_BOARD_POWER_RAW_WATTS]
    spare: true
  - reads: gpu_limit
    fields:
      - DCGM_FI_DEV_ENFORCED_POWER_LIMIT
      - DCGM_FI_DEV_BOARD_POWER_LIMIT_ENFORCED_WATTS
      - DCGM_FI_DEV_POWER_MGMT_LIMIT
      - DCGM_FI_DEV_BOARD_POWER_LIMIT_REQUESTED_WATTS
  - reads: gpu_throttle
    fields: [DCGM_FI_DEV_CLOCK_THROTTLE_REASONS, DCGM_FI_DEV_CLOCKS_EVENT_REASONS]
  - reads: gpu_temperature
    fields: [DCGM_FI_DEV_GPU_TEMP, DCGM_FI_DEV_GPU_TEMP_CELSIUS]
# Of `dcgmi dmon`.
columns:
  POWER: DCGM_FI_DEV_POWER_USAGE
  POWINST: DCGM_FI_DEV_POWER_USAGE_INSTANT
  PMLMT: DCGM_FI_DEV_POWER_MGMT_LIMIT
  TOTEC: DCGM_FI_DEV_TOTAL_ENERGY_CONSUMPTION
energy:
  DCGM_FI_DEV_TOTAL_ENERGY_CONSUMPTION: mJ
  DCGM_FI_DEV_GPU_ENERGY_JOULES_TOTAL: J
