---
- name: Look at the mesh
  ansible.builtin.import_tasks: look.yml

# A broker that keeps crashing on its host is taken elsewhere, and no longer says where it
# belongs. The mark of an unfinished change names it, so that a later run knows that too.
- name: Recall the host's brokers
  ansible.builtin.slurp:
    src: "{{ _aether_unfinished_file }}"
  register: _aether_mark
  failed_when: false

- name: Name the host's brokers
  ansible.builtin.set_fact:
    _aether_own: "{{ [] if inventory_hostname in _aether_drained else _aether_housed + _aether_evicted }}"
  vars:
    _aether_housed: "{{ _aether_homed_brokers | selectattr('on', 'eq', inventory_hostname) | map(attribute='hostname') | list }}"
    _aether_evicted: >-
      {{ _aether_brokers | rejectattr('on', 'defined') | map(attribute='hostname')
      | select('in', (_aether_mark.content | default('') | b64decode).split()) | list }}

- name: Remember the host's brokers
  ansible.builtin.copy:
    content: "{{ _aether_own | join(' ') }}\n"
    dest: "{{ _aether_unfinished_file }}"
    mode: "0644"
