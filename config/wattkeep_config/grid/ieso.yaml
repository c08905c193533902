# An example, read second-hand in November 2026. Check it against your own agreement, and edit a
# copy.
version: 1
name: ieso
body: IESO
example: true
ramps:
  - {change: 20MW, within: 1m}
  - {change: 5MW, within: 15s}
# The smaller of ±2.5 MW and ±0.25% of the load. Our source gives no band, so this one is assumed.
swings:
  - {zero_to_peak: 2.5MW, share: 0.0025, band_hz: [0.1, 55]}
