# A simulated hall under two workers, with dashboards. docs/guides/deploy.md says how to start it.
# Kafka and InfluxDB ask for no password, so neither has a published port.

x-service: &service
  restart: unless-stopped
  security_opt: ["no-new-privileges:true"]
  logging:
    driver: json-file
    options: {max-size: 10m, max-file: "3"}

x-wattkeep: &wattkeep
  <<: *service
  build: {context: .., dockerfile: docker/Dockerfile}
  init: true
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  volumes:
    # The folder, because a mounted file goes stale when an editor replaces it.
    - ./config:/etc/wattkeep:ro
    - keys:/var/lib/wattkeep/keys:ro

x-worker: &worker
  <<: *wattkeep
  command: worker --config /etc/wattkeep/deployment.yaml --listen 0.0.0.0:9464 --log-format json
  stop_grace_period: 30s
  depends_on:
    keys: {condition: service_completed_successfully}
    kafka: {condition: service_healthy}
    influxdb: {condition: service_healthy}
  healthcheck:
    # The image has no curl.
    test:
      - CMD
      - python
      - -c
      - |
        import http.client
        worker = http.client.HTTPConnection("127.0.0.1:9464")
        worker.request("GET", "/readyz")
        raise SystemExit(worker.getresponse().status != 200)
    interval: 5s
    timeout: 5s
    start_period: 60s

services:
  kafka:
    <<: *service
    image: apache/kafka:4.0.2
    environment:
      CLUSTER_ID: d2F0dGtlZXAtc3RhY2stMQ
      KAFKA_NODE_ID: "1"
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: PLAINTEXT://0.0.0.0:9092,CONTROLLER://127.0.0.1:9093
      KAFKA_ADVERTISED_LISTENERS: PLAINTEXT://kafka:9092
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@127.0.0.1:9093
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false"
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: "0"
      KAFKA_OFFSETS_TOPIC_NUM_PARTITIONS: "1"
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: "1"
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: "1"
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: "1"
      KAFKA_HEAP_OPTS: -Xmx512m
    volumes:
      - kafka:/var/lib/kafka/data
    healthcheck:
      # Kafka's own tools would start a JVM for each check.
      test: [CMD, bash, -c, "</dev/tcp/127.0.0.1/9092"]
      interval: 5s
      timeout: 5s
      start_period: 60s

  influxdb:
    <<: *service
    image: influxdb:1.8
    environment:
      INFLUXDB_DB: wattkeep
      INFLUXDB_REPORTING_DISABLED: "true"
      INFLUXDB_MONITOR_STORE_ENABLED: "false"
      INFLUXDB_HTTP_LOG_ENABLED: "false"
      INFLUXDB_DATA_QUERY_LOG_ENABLED: "false"
    volumes:
      - influxdb:/var/lib/influxdb
    healthcheck:
      # By name: while the image creates the database, a passing server answers on 127.0.0.1.
      test: [CMD, curl, --fail, --silent, --noproxy, "*", "http://influxdb:8086/ping"]
      interval: 5s
      timeout: 5s
      start_period: 60s

  grafana:
    <<: *service
    image: grafana/grafana:11.6.5
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:?choose one, and put it in docker/.env}
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/power.json
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_ANALYTICS_CHECK_FOR_UPDATES: "false"
      GF_ANALYTICS_CHECK_FOR_PLUGIN_UPDATES: "false"
      GF_NEWS_NEWS_FEED_ENABLED: "false"
      GF_PLUGINS_PREINSTALL_DISABLED: "true"
      GF_SECURITY_DISABLE_GRAVATAR: "true"
    ports: ["127.0.0.1:3000:3000"]
    volumes:
      - ./grafana/provisioning/datasources:/etc/grafana/provisioning/datasources:ro
      - ./grafana/provisioning/dashboards:/etc/grafana/provisioning/dashboards:ro
      - ./grafana/dashboards:/etc/grafana/dashboards:ro
      - grafana:/var/lib/grafana
    depends_on:
      influxdb: {condition: service_healthy}
    healthcheck:
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:3000/api/health"]
      interval: 10s
      timeout: 5s
      start_period: 60s

  keys:
    <<: *wattkeep
    restart: "no"
    network_mode: none
    entrypoint: [sh, -c]
    command: ["test -e keys/worker.key || wattkeep keys new --out keys/worker"]
    volumes:
      - keys:/var/lib/wattkeep/keys

  worker-1:
    <<: *worker
    ports: ["127.0.0.1:9464:9464"]

  worker-2:
    <<: *worker
    ports: ["127.0.0.1:9465:9464"]

  # It exits when its scenario is over, and the restart policy plays the scenario again.
  generator:
    <<: *wattkeep
    command: generate --config /etc/wattkeep/deployment.yaml
    depends_on:
      worker-1: {condition: service_healthy}
      worker-2: {condition: service_healthy}

volumes:
  grafana:
  influxdb:
  kafka:
  keys:
