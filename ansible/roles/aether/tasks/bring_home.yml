---
# A broker that was replaced elsewhere while this host was down has not tried the new
# build, and the mesh settles all the same.
- name: Find the host's brokers
  ansible.builtin.import_tasks: own_brokers.yml

- name: Bring the host's broker home
  ansible.builtin.command:
    argv: ["{{ _aether_bin }}", mesh, move, "{{ item }}", --to, "{{ inventory_hostname }}"]
  environment: "{{ _aether_cli }}"
  loop: "{{ _aether_away }}"
  throttle: 1
  register: _aether_moved
  until: _aether_moved.stderr | default('') is not search(_aether_move_later)
  retries: "{{ aether_timeout }}"
  delay: 1
  changed_when: true

# The orchestrator may have begun that move itself, and undoes one that fails.
- name: Wait for the broker
  ansible.builtin.import_tasks: wait.yml

- name: Look at the mesh again
  ansible.builtin.import_tasks: look.yml

- name: Check that the broker stayed
  ansible.builtin.fail:
    msg: "{{ _aether_away | join(', ') }} did not get to run on {{ inventory_hostname }}."
  when: _aether_away | length > 0
