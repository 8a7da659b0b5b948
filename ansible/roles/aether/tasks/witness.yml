---
# Sets _aether_witness to a host from which to call the mesh, other than _aether_avoid.
- name: Look for a host that answers
  ansible.builtin.stat:
    path: "{{ _aether_bin }}"
    get_checksum: false
    get_mime: false
    get_attributes: false
  delegate_to: "{{ item }}"
  loop: "{{ (aether_hosts | reject('eq', _aether_avoid | default('')) | list)[:3] }}"
  ignore_unreachable: true
  ignore_errors: true # or any_errors_fatal would end the play all the same
  register: _aether_candidates

- name: Choose it
  vars:
    _aether_able: "{{ _aether_candidates.results | selectattr('stat', 'defined') | selectattr('stat.exists') | map(attribute='item') | list }}"
  block:
    - name: Give up without one
      ansible.builtin.fail:
        msg: "None of {{ _aether_candidates.results | map(attribute='item') | join(', ') }} both answers and has Aether."
      when: _aether_able | length == 0

    - name: Choose it
      ansible.builtin.set_fact:
        _aether_witness: "{{ _aether_able[0] }}"
