# Tight enough that one hall needs floors.
version: 1
name: strict
body: a test
swings:
  - {peak_to_peak: 300kW, within: 5s, band_hz: [0.1, 4]}
