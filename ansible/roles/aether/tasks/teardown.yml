---
- name: Look for a mesh that is not the role's
  ansible.builtin.stat:
    path: "{{ _aether_state_dir }}/config.yaml"
  register: _aether_foreign

- name: Refuse to tear down another mesh
  ansible.builtin.fail:
    msg: "{{ _aether_state_dir }} on {{ inventory_hostname }} belongs to 'aether up', so nothing there is removed."
  when: _aether_foreign.stat.exists

- name: Ask whether there is a service
  ansible.builtin.stat:
    path: "{{ _aether_unit_file }}"
  register: _aether_unit_stat

- name: Stop the service
  when: _aether_unit_stat.stat.exists
  block:
    - name: Stop the service and its brokers
      ansible.builtin.systemd:
        name: aether.service
        state: stopped
        enabled: false
      register: _aether_stopped

    - name: End the brokers that outlived a failed service
      ansible.builtin.command: systemctl kill --signal=KILL aether.service # noqa: command-instead-of-module
      register: _aether_killed
      changed_when: _aether_killed.rc == 0
      failed_when: false
      when: _aether_stopped.status.ActiveState != 'active'

- name: Remove what is left in Docker
  ansible.builtin.script:
    cmd: clear-docker.sh {{ _aether_data_dir }} {{ '--volumes' if aether_purge | bool else '' }}
  register: _aether_cleared
  changed_when: _aether_cleared.stdout | trim != ''
  when: aether_driver == 'docker'

- name: Forget root's context
  ansible.builtin.command:
    argv: ["{{ _aether_bin }}", context, remove, "{{ aether_mesh_id }}"]
    removes: "{{ _aether_bin }}"
  failed_when: false
  when: _aether_unit_stat.stat.exists

- name: Delete the files
  ansible.builtin.file:
    path: "{{ item }}"
    state: absent
  loop: "{{ [_aether_bin, _aether_lib_dir, _aether_config_file | dirname, _aether_unit_file] + ([_aether_state_dir] if aether_purge | bool else []) }}"

- name: Have systemd forget the unit
  ansible.builtin.systemd:
    daemon_reload: true
  when: _aether_unit_stat.stat.exists

- name: Delete the user
  when: aether_purge | bool
  block:
    - name: Delete the user
      ansible.builtin.user:
        name: aether
        state: absent

    - name: Delete the group
      ansible.builtin.group:
        name: aether
        state: absent
