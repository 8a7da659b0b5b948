---
# A broker that was replaced elsewhere while this host was down has not tried the new
# build, and the mesh settles all the same.
- name: Look at the mesh
  ansible.builtin.import_tasks: look.yml

- name: Bring the host's broker home
  ansible.builtin.command:
    argv: ["{{ _aether_bin }}", mesh, move, "{{ item }}", --to, "{{ inventory_hostname }}"]
  environment: "{{ _aether_cli }}"
  loop: >-
    {{ _aether_homed_brokers | selectattr('on', 'eq', inventory_hostname) | rejectattr('host_id', 'eq', inventory_hostname)
    | map(attribute='hostname') | list }}
  throttle: 1
  register: _aether_moved
  until: _aether_moved.stderr | default('') is not search(_aether_move_later)
  retries: "{{ aether_timeout }}"
  delay: 1
  changed_when: true
  when: inventory_hostname not in _aether_drained
