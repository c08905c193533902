# What `wattkeep agent` reports, beside the plain forms power_w and power_limit_w.
rules:
  - {metric: gpu, fields: [throttle], reads: gpu_throttle}
  - {metric: gpu, fields: [temperature_c], reads: gpu_temperature}
