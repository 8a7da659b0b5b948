---
- name: Check that there is a backup, and that all hosts take part
  ansible.builtin.assert:
    that:
      - aether_backup | expanduser is file
      - aether_hosts | difference(ansible_play_batch) == []
    fail_msg: Name a backup with -e aether_backup=FILE, and give no --limit.
    quiet: true
  run_once: true

- name: Prepare
  ansible.builtin.import_tasks: prepare.yml

- name: Look for data
  ansible.builtin.stat:
    path: "{{ _aether_data_dir }}"
  register: _aether_data

- name: Check that the host is empty
  ansible.builtin.assert:
    that: not _aether_data.stat.exists
    fail_msg: "{{ inventory_hostname }} has data in {{ _aether_data_dir }}. To give that up, run teardown.yml -e aether_purge=true."
    quiet: true
  any_errors_fatal: true

- name: Fill the first orchestrator's directory
  when: inventory_hostname == aether_orchestrators[0] and not ansible_check_mode
  any_errors_fatal: true
  vars:
    _aether_sent: "{{ _aether_state_dir }}/restore.backup"
  block:
    - name: Send the backup
      ansible.builtin.copy:
        src: "{{ aether_backup | expanduser | realpath }}"
        dest: "{{ _aether_sent }}"
        mode: "0600"
      diff: false

    - name: Restore it
      ansible.builtin.command:
        argv:
          - "{{ _aether_stage_dir }}/aether"
          - restore
          - "{{ _aether_sent }}"
          - --config={{ _aether_stage_dir }}/config.yaml
          - --orchestrator-dir={{ _aether_data_dir }}
        creates: "{{ _aether_data_dir }}"

    - name: Hand it to the service's user
      ansible.builtin.file:
        path: "{{ _aether_data_dir }}"
        owner: aether
        group: aether
        recurse: true
  always:
    - name: Delete the host's copy of the backup
      ansible.builtin.file:
        path: "{{ _aether_sent }}"
        state: absent

- name: Start the hosts
  ansible.builtin.import_tasks: start.yml

- name: Furnish the mesh
  ansible.builtin.import_tasks: furnish.yml

- name: Say whose tokens hold
  ansible.builtin.debug:
    msg: The users are those of the backup. If the admin's token was replaced since, run deploy.yml -e aether_admin_replace=true.
  run_once: true
