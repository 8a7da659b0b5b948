---
- name: Look at the mesh
  ansible.builtin.import_tasks: look.yml

# A restored mesh has brokers with no home, which are housed before any is added.
- name: Give each host a broker
  ansible.builtin.command:
    argv: "{{ [_aether_bin, 'mesh'] + (['move', item.1.hostname, '--to', item.0] if item.1 else ['add', 'broker', '--on', item.0]) }}"
  environment: "{{ _aether_cli }}"
  loop: "{{ _aether_bare_hosts | zip_longest(_aether_homeless) | selectattr(0) | list }}"
  loop_control:
    label: "{{ item.0 }}"
  vars:
    _aether_bare_hosts: "{{ ansible_play_batch | reject('in', _aether_homed_brokers | map(attribute='on') | list + _aether_drained) | list }}"
    _aether_homeless: "{{ _aether_brokers | rejectattr('on', 'defined') | list }}"
  register: _aether_added
  until: _aether_added.stderr | default('') is not search(_aether_move_later)
  retries: "{{ aether_timeout }}"
  delay: 1
  changed_when: true

- name: Wait for the new brokers
  when: _aether_added is not skipped
  block:
    - name: Wait for the mesh
      ansible.builtin.import_tasks: wait.yml

    # A task that is skipped registers that too, so the second look must not even be included.
    - name: Look at the mesh again
      ansible.builtin.include_tasks: look.yml
