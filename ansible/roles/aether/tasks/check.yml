---
- name: Find the host's architecture
  ansible.builtin.setup:
    gather_subset: ["!all", "!min", platform, service_mgr]
  when: ansible_facts['machine'] is not defined or ansible_facts['service_mgr'] is not defined

- name: Check that the host can run Aether
  ansible.builtin.assert:
    that:
      - ansible_facts['service_mgr'] == 'systemd'
      - ansible_facts['machine'] in _aether_platforms
    fail_msg: >-
      The role needs systemd on one of {{ _aether_platforms | join(', ') }},
      and this is {{ ansible_facts['service_mgr'] }} on {{ ansible_facts['machine'] }}.
    quiet: true

- name: Check that there is a build for it
  ansible.builtin.assert:
    that: _aether_build is file
    fail_msg: "There is no {{ _aether_build }}: run 'make dist PLATFORMS={{ _aether_platform | replace('_', '/') }}', or set aether_dist."
    quiet: true

- name: Check the inventory
  ansible.builtin.assert:
    that:
      - inventory_hostname in aether_hosts
      - aether_orchestrators | length > 0
      - aether_orchestrators is subset(aether_hosts)
    fail_msg: This host and the orchestrators, of which there must be one or more, must all be in the group aether.
    quiet: true

- name: Check the settings
  ansible.builtin.assert:
    that: _aether_overruled | length == 0
    fail_msg: "The role sets {{ _aether_overruled | join(', ') }} from its own variables: take that out of the settings."
    quiet: true

- name: Check that there is an auth key
  ansible.builtin.assert:
    that: aether_tailnet_auth_key | length > 0
    fail_msg: A tailnet needs aether_tailnet_auth_key, since nobody is there to follow a login link.
    quiet: true
  when: aether_tailnet | bool

- name: Check that Docker is there
  ansible.builtin.getent:
    database: group
    key: docker
  when: aether_driver == 'docker'
