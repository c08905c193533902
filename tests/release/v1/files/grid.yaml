version: 1
name: strict
body: A small utility
example: true
ramps:
  - {change: 600kW, within: 1m}
swings:
  - {peak_to_peak: 30kW, band_hz: [0.1, 55]}
