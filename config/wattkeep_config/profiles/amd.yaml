# AMD's rocm-smi and amd-smi. Older cards give only a mean over a few milliseconds.
rules:
  - reads: gpu_power
    level: processor
    fields: ["Current Socket Graphics Package Power (W)", current_socket_power]
  - reads: gpu_power
    level: processor
    spare: true
    fields: ["Average Graphics Package Power (W)", average_socket_power]
