---
galaxy_info:
  role_name: aether
  namespace: aether
  author: The Aether authors
  description: Run a mesh of Aether's pub-sub brokers under systemd.
  license: Apache-2.0
  min_ansible_version: "2.14"
  platforms:
    - name: Debian
      versions: [bookworm]
  galaxy_tags: [messaging, pubsub]
dependencies: []
