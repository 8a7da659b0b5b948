---
# Copy this to inventory.yml. Every variable is in roles/aether/defaults/main.yml.
aether:
  hosts:
    # The first three are the orchestrators, unless a group aether_orchestrators names others.
    pi-1:
      ansible_host: 192.0.2.11
    pi-2:
      ansible_host: 192.0.2.12
    nuc:
      ansible_host: 192.0.2.13
      aether_host_settings:
        agent:
          labels: [disk=ssd]
  vars:
    ansible_user: lab
    # aether_mqtt_port: 1883
    # aether_nats_port: 4222
    # Any key of docs/configuration.md.
    aether_settings:
      retention:
        bytes: 2GiB
        age: 14d
