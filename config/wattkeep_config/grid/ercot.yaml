# An example, read second-hand in November 2026. Check it against your own agreement, and edit a
# copy.
version: 1
name: ercot
body: ERCOT (proposed)
example: true
swings:
  - {peak_to_peak: 10MW, within: 5s, band_hz: [0.1, 55]}
