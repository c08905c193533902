apiVersion: 1
providers:
  - name: wattkeep
    folder: wattkeep
    type: file
    options:
      path: /etc/grafana/dashboards
