# 3,456 GPUs: two MSBs of `150mw`.
version: 1
name: hall
platform: catalina
counts:
  buildings: 1
  msb: {count: 2, rating: 3.125MW, load: 307.2kW, load_spread: 0.1}
  sb: {count: 4, rating: 810kW, load: 48kW, load_spread: 0.4}
  rpp: {count: 4, rating: 190kW, load: 6kW, load_spread: 1}
  rack: {count: 3, dual_feed: true}
fabric: {planes: 8, port_gbps: 100}
cooling: {board_it_share: 0.25} # Assumed: a quarter of the boards' load is network and storage.
