apiVersion: 1

providers:
  - name: Aether
    folder: Aether
    type: file
    options:
      path: /etc/aether/dashboards
