---
- name: Prepare
  ansible.builtin.import_tasks: prepare.yml

- name: Start the hosts that do not run
  ansible.builtin.import_tasks: start.yml

# Each inclusion is for one host, and the others wait for it. That is serial: 1 within a role.
- name: Change the hosts that run, one at a time
  ansible.builtin.include_tasks: turn.yml
  loop: "{{ ansible_play_batch }}"
  loop_control:
    loop_var: _aether_turn
  when: _aether_turn == inventory_hostname and _aether_state == 'outdated'

- name: Furnish the mesh
  ansible.builtin.import_tasks: furnish.yml
