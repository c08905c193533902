# An example, read second-hand in November 2026. Check it against your own agreement, and edit a
# copy.
version: 1
name: aeso
body: AESO
example: true
ramps:
  - {change: 10MW, within: 1m}
