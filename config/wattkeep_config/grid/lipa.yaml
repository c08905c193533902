# An example, read second-hand in November 2026. Check it against your own agreement, and edit a
# copy.
version: 1
name: lipa
body: LIPA
example: true
ramps:
  - {change: 20MW, within: 60s}
swings:
  - {zero_to_peak: 10MW, band_hz: [0.1, 5]}
  - {zero_to_peak: 3.5MW, band_hz: [5, 55]}
