# 131,072 GPUs on one network: the most that two tiers of 512-port switches reach. The racks hold
# 32 GPUs so that the count comes out even.
version: 1
name: fabric131k
platform: catalina
counts:
  msb: {count: 64, rating: 3.9MW, load: 409.6kW, load_spread: 0.1}
  sb: {count: 4, rating: 1MW, load: 64kW, load_spread: 0.4}
  rpp: {count: 4, rating: 235kW, load: 8kW, load_spread: 1}
  rack: {count: 4, gpus: 32, dual_feed: true}
fabric: {planes: 8, port_gbps: 100}
cooling: {board_it_share: 0.25} # Assumed: a quarter of the boards' load is network and storage.
