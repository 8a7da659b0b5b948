---
- name: Change a host that runs
  when: _aether_state == 'outdated'
  any_errors_fatal: true
  block:
    - name: Check that no host has failed
      ansible.builtin.assert:
        that: ansible_play_hosts | length == ansible_play_hosts_all | length
        fail_msg: "{{ inventory_hostname }} is left as it was, since {{ ansible_play_hosts_all | difference(ansible_play_hosts) | join(', ') }} failed."
        quiet: true

    - name: Wait until the mesh is whole
      ansible.builtin.import_tasks: wait.yml
      when: not aether_force | bool

    - name: Find the host's brokers
      ansible.builtin.include_tasks: own_brokers.yml
      when: not aether_force | bool and not ansible_check_mode

    - name: Put the staged files to use
      ansible.builtin.include_tasks: activate.yml
