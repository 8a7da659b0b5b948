---
- name: Wait until the mesh has settled
  ansible.builtin.command:
    argv: ["{{ _aether_bin }}", mesh, wait, --timeout, "{{ aether_timeout }}s"]
  environment: "{{ _aether_cli }}"
  changed_when: false
