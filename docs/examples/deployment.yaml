version: 1
site: site.yaml
scenario: overload.yaml
kafka: {bootstrap: "127.0.0.1:9092", prefix: lab}
influxdb: {url: "http://127.0.0.1:8086", bucket: wattkeep}
signing: {key_file: worker.key, trusted: [worker.pub]}
