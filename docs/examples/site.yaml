version: 1
name: lab
platform: h100
devices:
  - {name: main, level: msb, rating: 130kW, load: 5kW}
  - {name: panel-a, level: rpp, parent: main, rating: 80kW}
  - {name: panel-b, level: rpp, parent: main, rating: 80kW}
  - {name: r1, level: rack, parent: panel-a, hosts: "gpu[01-04]"}
  - {name: r2, level: rack, parent: panel-a, hosts: "gpu[05-08]"}
  - {name: r3, level: rack, parent: panel-b, hosts: "gpu[09-12]"}
  - {name: r4, level: rack, parent: panel-b, hosts: "gpu[13-16]"}
