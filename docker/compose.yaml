# Metrics, logs and dashboards for a mesh on this host:
#
#   docker compose -f docker/compose.yaml --profile observability up -d
#   OTEL_ENDPOINT=http://127.0.0.1:4318 aether demo
#
# The demo listens on loopback, which only the host's network reaches. So no
# port is published, and each service's own settings keep it on 127.0.0.1.

x-observability: &observability
  profiles: [observability]
  network_mode: host
  restart: unless-stopped

services:
  prometheus:
    <<: *observability
    image: prom/prometheus:v3.5.0
    command:
      - --config.file=/etc/aether/prometheus.yml
      - --storage.tsdb.path=/prometheus
      - --web.listen-address=127.0.0.1:9090
    volumes:
      - ./prometheus:/etc/aether:ro
      - aether-prometheus:/prometheus

  otel-collector:
    <<: *observability
    image: otel/opentelemetry-collector-contrib:0.135.0
    command: [--config=/etc/aether/config.yaml]
    volumes:
      - ./otel-collector:/etc/aether:ro
    depends_on: [loki]

  loki:
    <<: *observability
    image: grafana/loki:3.5.5
    command: [-config.file=/etc/aether/config.yaml]
    volumes:
      - ./loki:/etc/aether:ro
      - aether-loki:/loki

  grafana:
    <<: *observability
    image: grafana/grafana:12.2.0
    environment:
      GF_SERVER_HTTP_ADDR: 127.0.0.1
      GF_SERVER_HTTP_PORT: "3000"
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_ANONYMOUS_ORG_ROLE: Viewer
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/aether/dashboards/overview.json
      # These would each call grafana.com.
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_ANALYTICS_CHECK_FOR_UPDATES: "false"
      GF_ANALYTICS_CHECK_FOR_PLUGIN_UPDATES: "false"
      GF_NEWS_NEWS_FEED_ENABLED: "false"
      GF_PLUGINS_PREINSTALL_DISABLED: "true"
    volumes:
      - ./grafana/provisioning/datasources:/etc/grafana/provisioning/datasources:ro
      - ./grafana/provisioning/dashboards:/etc/grafana/provisioning/dashboards:ro
      - ./grafana/dashboards:/etc/aether/dashboards:ro
      - aether-grafana:/var/lib/grafana
    depends_on: [prometheus, loki]

volumes:
  aether-prometheus:
  aether-loki:
  aether-grafana:
