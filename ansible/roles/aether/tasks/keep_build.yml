---
- name: Ask the version in use
  ansible.builtin.command:
    argv: ["{{ _aether_bin }}", version, --json]
  register: _aether_former
  changed_when: false

- name: Name the way back
  ansible.builtin.set_fact:
    _aether_former_dist: "{{ _aether_local_dir }}/builds/{{ (_aether_former.stdout | from_json).version }}"

- name: Make the control machine's directory
  ansible.builtin.import_tasks: local_dir.yml

# One at a time, so that the hosts after the first find it there.
- name: Keep the build in use on the control machine
  ansible.builtin.fetch:
    src: "{{ _aether_bin }}"
    dest: "{{ _aether_former_dist }}/{{ _aether_platform }}/aether"
    flat: true
  become: false
  throttle: 1
  when: _aether_former_dist != aether_dist | expanduser | realpath
