# The deployment file of compose.yaml, and of `make stack`.
version: 1
site: hall
scenario: demo
kafka:
  bootstrap: kafka:9092
influxdb:
  url: http://influxdb:8086
  bucket: wattkeep
signing:
  key_file: /var/lib/wattkeep/keys/worker.key
  trusted: [/var/lib/wattkeep/keys/worker.pub]
