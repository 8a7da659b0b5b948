# One Loki process that keeps a week of logs on its own disk.

auth_enabled: false

server:
  http_listen_address: 0.0.0.0
  http_listen_port: 3100
  grpc_listen_address: 127.0.0.1
  grpc_listen_port: 9096
  log_level: warn

common:
  # Without this Loki dials itself on the container's address, where gRPC does not listen.
  instance_addr: 127.0.0.1
  path_prefix: /loki
  replication_factor: 1
  ring:
    kvstore:
      store: inmemory
  storage:
    filesystem:
      chunks_directory: /loki/chunks
      rules_directory: /loki/rules

schema_config:
  configs:
    - from: "2025-01-01"
      store: tsdb
      object_store: filesystem
      schema: v13
      index:
        prefix: index_
        period: 24h

compactor:
  retention_enabled: true
  delete_request_store: filesystem

limits_config:
  retention_period: 168h
  # Every field that is no label, such as recovery_id, is kept this way.
  allow_structured_metadata: true
  otlp_config:
    resource_attributes:
      # The defaults include service.instance.id: new streams at every restart.
      ignore_defaults: true
      attributes_config:
        - action: index_label
          attributes: [job, level, service.name, component_type, event_type]

analytics:
  reporting_enabled: false
