version: 1
name: lab
platform: hardware.yaml
limit: 60kW
buildings:
  - {name: east, limit: 58kW}
devices:
  - {name: main, level: msb, parent: east, rating: 50kW, load: 1kW}
  - {name: board, level: sb, parent: main, rating: 56kW}
  - {name: panel-a, level: rpp, parent: board, rating: 40kW}
  - {name: panel-b, level: rpp, parent: board, rating: 40kW}
  - {name: r1, level: rack, parent: panel-a, hosts: "gpu[01-02]"}
  - {name: r2, level: rack, parent: panel-a, hosts: "gpu[03-04]"}
  - {name: r3, level: rack, parent: panel-b, hosts: "gpu[05-06]", rating: 15kW}
  - {name: r4, level: rack, parent: panel-b, hosts: "gpu[07-08]", load: 2.2kW}
trip_curves:
  rpp: [[1.1, 17m], [2, 10s]]
job_classes:
  - {partition: train, priority: 100, pretraining: true, min_cap: 300W}
fabric: {planes: 4, port_gbps: 200, switch_ports: 64, nics_per_host: 8}
