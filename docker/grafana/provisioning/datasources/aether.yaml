apiVersion: 1

datasources:
  - name: Prometheus
    uid: aether-prometheus
    type: prometheus
    access: proxy
    url: http://127.0.0.1:9090
    isDefault: true
    jsonData:
      timeInterval: 5s

  - name: Loki
    uid: aether-loki
    type: loki
    access: proxy
    url: http://127.0.0.1:3100
