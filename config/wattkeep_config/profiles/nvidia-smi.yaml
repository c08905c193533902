# Telegraf's nvidia_smi input, and nvidia_gpu_exporter.
metrics: [nvidia_smi*]
rules:
  - reads: gpu_power
    fields: [power_draw, nvidia_smi_power_draw_watts]
  # Newer drivers give these two in place of power_draw.
  - {reads: gpu_power, fields: [instant_power_draw], spare: true}
  - {reads: gpu_power, fields: [average_power_draw], spare: true, level: processor}
  - reads: gpu_limit
    fields:
      - power_limit
      - current_power_limit
      - enforced_power_limit
      - nvidia_smi_power_limit_watts
      - nvidia_smi_enforced_power_limit_watts
  - reads: gpu_temperature
    fields: [temperature_gpu, nvidia_smi_temperature_gpu]
