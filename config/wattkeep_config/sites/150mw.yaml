# 82,944 GPUs, provisioned at 960 W each. The size follows Meta's 150 MW cluster; the tree, the
# ratings and the 12.4 kW a rack of network, support and cooling load are assumptions. That load
# is uneven, so a few devices of every level are tight.
version: 1
name: 150mw
platform: catalina
counts:
  buildings: 4
  msb: {count: 12, rating: 3.125MW, load: 307.2kW, load_spread: 0.1}
  sb: {count: 4, rating: 810kW, load: 48kW, load_spread: 0.4}
  rpp: {count: 4, rating: 190kW, load: 6kW, load_spread: 1}
  rack: {count: 3, dual_feed: true}
fabric: {planes: 8, port_gbps: 100}
cooling: {board_it_share: 0.25} # Assumed: a quarter of the boards' load is network and storage.
