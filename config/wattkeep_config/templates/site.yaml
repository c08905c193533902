# What wattkeep protects, and what hangs on it. After any change, run `wattkeep check site.yaml`.
version: 2
name: $name
platform: $platform
devices:
  # The breaker or budget that the hosts share. Nothing measures it but their GPUs, so it is taken
  # to carry those and each host's `load`. If it has a meter, drop `meter: false`, and poll that
  # in deployment.yaml. With `voltage` and `phases`, the rating can be in amps, like 32A.
  - {name: $breaker, level: msb, rating: $limit, meter: false}

  # `load` is the most that a host draws beside its GPUs: CPUs, fans and conversion losses.
$hosts
