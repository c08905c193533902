apiVersion: 1
datasources:
  - name: wattkeep
    uid: wattkeep
    type: influxdb
    access: proxy
    url: http://influxdb:8086
    isDefault: true
    jsonData:
      dbName: wattkeep
      httpMode: GET
      timeInterval: 1s
