---
- name: Add the group
  ansible.builtin.group:
    name: aether
    system: true

- name: Add the user
  ansible.builtin.user:
    name: aether
    group: aether
    system: true
    home: "{{ _aether_state_dir }}"
    create_home: false
    shell: /usr/sbin/nologin

- name: Make the directories
  ansible.builtin.file:
    path: "{{ item.path }}"
    state: directory
    owner: "{{ item.owner }}"
    group: "{{ item.owner }}"
    mode: "{{ item.mode }}"
  loop:
    - {path: "{{ _aether_stage_dir }}", owner: root, mode: "0755"}
    - {path: "{{ _aether_config_file | dirname }}", owner: root, mode: "0755"}
    - {path: "{{ _aether_state_dir }}", owner: aether, mode: "0700"}
  loop_control:
    label: "{{ item.path }}"

- name: Stage the binary
  ansible.builtin.copy:
    src: "{{ _aether_build }}"
    dest: "{{ _aether_stage_dir }}/aether"
    mode: "0755"
    decrypt: false
  diff: false
  register: _aether_staged_binary

- name: Stage the settings
  ansible.builtin.template:
    src: config.yaml.j2
    dest: "{{ _aether_stage_dir }}/config.yaml"
    group: aether
    mode: "0640"
  register: _aether_staged_config

- name: Stage the unit
  ansible.builtin.template:
    src: aether.service.j2
    dest: "{{ _aether_stage_dir }}/aether.service"
    mode: "0644"
  register: _aether_staged_unit

# It is read whenever a new machine logs in, so a fresh one needs no restart.
- name: Install the tailnet's auth key
  ansible.builtin.copy:
    content: "{{ aether_tailnet_auth_key }}\n"
    dest: "{{ _aether_auth_key_file }}"
    owner: aether
    group: aether
    mode: "0400"
  no_log: true
  when: aether_tailnet | bool
