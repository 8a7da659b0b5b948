---
- name: Make the control machine's directory
  ansible.builtin.file:
    path: "{{ _aether_local_dir }}"
    state: directory
    mode: "0700"
  delegate_to: localhost
  become: false
  when: _aether_local_dir is not directory
