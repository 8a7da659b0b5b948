# Opens every broker to MQTT and NATS clients: `make up GATEWAYS=1`.
#
# MQTT_PORTS and NATS_PORTS are all but the last two digits of the published ports.
# A port has the same number inside, since NATS clients are told it for their failover.

services:
  host-1:
    environment:
      AETHER_MQTT_PORT: ${MQTT_PORTS:-18}83
      AETHER_NATS_PORT: ${NATS_PORTS:-42}22
    ports:
      - 127.0.0.1:${MQTT_PORTS:-18}83-${MQTT_PORTS:-18}87:${MQTT_PORTS:-18}83-${MQTT_PORTS:-18}87
      - 127.0.0.1:${NATS_PORTS:-42}22-${NATS_PORTS:-42}26:${NATS_PORTS:-42}22-${NATS_PORTS:-42}26

  host-2:
    environment:
      AETHER_MQTT_PORT: ${MQTT_PORTS:-18}88
      AETHER_NATS_PORT: ${NATS_PORTS:-42}27
    ports:
      - 127.0.0.1:${MQTT_PORTS:-18}88-${MQTT_PORTS:-18}92:${MQTT_PORTS:-18}88-${MQTT_PORTS:-18}92
      - 127.0.0.1:${NATS_PORTS:-42}27-${NATS_PORTS:-42}31:${NATS_PORTS:-42}27-${NATS_PORTS:-42}31

  host-3:
    environment:
      AETHER_MQTT_PORT: ${MQTT_PORTS:-18}93
      AETHER_NATS_PORT: ${NATS_PORTS:-42}32
    ports:
      - 127.0.0.1:${MQTT_PORTS:-18}93-${MQTT_PORTS:-18}97:${MQTT_PORTS:-18}93-${MQTT_PORTS:-18}97
      - 127.0.0.1:${NATS_PORTS:-42}32-${NATS_PORTS:-42}36:${NATS_PORTS:-42}32-${NATS_PORTS:-42}36
