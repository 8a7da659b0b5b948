---
- name: List the mesh
  ansible.builtin.command:
    argv: ["{{ _aether_bin }}", mesh, list, --json]
  environment: "{{ _aether_cli }}"
  register: _aether_listed
  changed_when: false
  check_mode: false
