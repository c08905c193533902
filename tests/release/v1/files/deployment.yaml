version: 1
site: site.yaml
scenario: scenario.yaml
settings:
  dimmer: {trigger: 0.96}
kafka: {bootstrap: "127.0.0.1:9092", prefix: lab, partitions: 2, replication: 1, retention_s: 2d}
influxdb: {url: "http://127.0.0.1:8086", bucket: lab}
receivers:
  - {name: tickets, type: webhook, url: "http://127.0.0.1:8099/hook", severity: info}
paging:
  hold: {link-fault: 0s}
signing: {trusted: [../worker.pub]}
gateway:
  topics: [telegraf]
  scrape:
    - {urls: ["http://127.0.0.1:9400/metrics"], interval_s: 1s}
  names: {10.0.0.1: r1}
  rules:
    - {metric: modbus, field: p_total, reads: power, device: "panel-{id}", unit: kW}
  jobs:
    priorities:
      - {match: "pretrain*", priority: 100}
agent: {interval_s: 1s, stop_s: 10s}
