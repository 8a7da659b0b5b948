---
- name: Compare the staged files with those in use
  ansible.builtin.find:
    paths:
      - "{{ _aether_lib_dir }}"
      - "{{ _aether_bin | dirname }}"
      - "{{ _aether_config_file | dirname }}"
      - "{{ _aether_unit_file | dirname }}"
      - "{{ _aether_state_dir }}"
    patterns: [aether, config.yaml, aether.service, unfinished, raft, mesh.key]
    file_type: any
    recurse: true
    depth: 2
    get_checksum: true
  register: _aether_files

- name: Ask whether the service runs
  ansible.builtin.systemd:
    name: aether.service
  register: _aether_unit

- name: Decide what the host needs
  ansible.builtin.set_fact:
    _aether_state: "{{ 'down' if _aether_is_down | bool else 'outdated' if _aether_is_outdated | bool else 'current' }}"
    _aether_in_cluster: "{{ _aether_data_dir ~ '/raft' in _aether_checksums }}"
  vars:
    _aether_is_down: "{{ _aether_unit.status.ActiveState | default('') != 'active' or _aether_unfinished_file in _aether_checksums }}"
    _aether_is_outdated: "{{ _aether_changes | length > 0 or _aether_unit.status.UnitFileState != 'enabled' }}"

- name: Refuse to take over another mesh
  ansible.builtin.fail:
    msg: "{{ _aether_state_dir }} belongs to 'aether up': stop that, and move the directory away."
  when: _aether_state_dir ~ '/config.yaml' in _aether_checksums

- name: Keep the host's driver
  when: "'config.yaml' in _aether_changes and _aether_config_file in _aether_checksums"
  block:
    - name: Read the settings in use
      ansible.builtin.slurp:
        src: "{{ _aether_config_file }}"
      register: _aether_config_in_use

    - name: Refuse to change the driver under running brokers
      ansible.builtin.fail:
        msg: "{{ inventory_hostname }} runs another driver than {{ aether_driver }}. To change it, remove the host with -e aether_purge=true, and add it again."
      when: (_aether_config_in_use.content | b64decode | from_yaml).agent.driver | default(aether_driver) != aether_driver

- name: Refuse to start a second mesh
  ansible.builtin.fail:
    msg: >-
      {{ inventory_hostname }} is an orchestrator, and none of {{ aether_orchestrators | join(', ') }} is one yet, so they would start a second mesh.
      Put both the old and the new in the group aether_orchestrators for one run.
  when:
    - _aether_in_cluster | bool and _aether_role == 'agent'
    - aether_orchestrators | map('extract', hostvars) | map(attribute='_aether_in_cluster', default=true) | map('bool') is not any

# This is no validate of the template, which a new binary with the same settings would not pass through.
- name: Have the staged binary check the staged settings
  ansible.builtin.command:
    argv: ["{{ _aether_stage_dir }}/aether", config, check, "{{ _aether_stage_dir }}/config.yaml"]
  changed_when: false
  when: _aether_state != 'current'
