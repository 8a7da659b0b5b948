---
- name: Look at the mesh
  ansible.builtin.import_tasks: look.yml

# A broker that keeps crashing on its host is taken elsewhere, and no longer says where it belongs.
- name: Remember the host's brokers
  ansible.builtin.set_fact:
    _aether_own: >-
      {{ _aether_homed_brokers | selectattr('on', 'eq', inventory_hostname) | rejectattr('on', 'in', _aether_drained)
      | map(attribute='hostname') | union(_aether_own | default([])) }}
