---
# The hosts have the true key, since a rotation rewrites theirs. So none is ever
# overwritten, and the control machine's copy serves only where no host has one.
- name: Read the host's mesh key
  ansible.builtin.slurp:
    src: "{{ _aether_key_file }}"
  register: _aether_own_key
  no_log: true
  when: _aether_key_file in _aether_checksums

- name: Settle the key
  vars:
    _aether_reads: "{{ ansible_play_batch | map('extract', hostvars, '_aether_own_key') | list }}"
    _aether_asked: "{{ _aether_other_keys.results | default([]) }}"
    _aether_found: "{{ (_aether_asked + _aether_reads) | selectattr('content', 'defined') | map(attribute='content') | map('b64decode') | list }}"
  block:
    - name: Read the keys of the hosts outside this run
      ansible.builtin.slurp:
        src: "{{ _aether_key_file }}"
      delegate_to: "{{ item }}"
      loop: "{{ aether_hosts | difference(ansible_play_batch) }}"
      run_once: true
      ignore_unreachable: true
      ignore_errors: true # or any_errors_fatal would end the play all the same
      register: _aether_other_keys
      failed_when: false
      no_log: true
      when: _aether_reads | rejectattr('content', 'defined') | list | length > 0

    - name: Refuse to guess the key
      ansible.builtin.fail:
        msg: "No host in reach has a mesh key, and one may be on {{ _aether_silent | join(', ') }}. Another key would split the mesh."
      vars:
        _aether_silent: >-
          {{ _aether_asked | selectattr('msg', 'defined') | rejectattr('msg', 'match', '(?i)file not found') | map(attribute='item') | list }}
      run_once: true
      when: _aether_found | length == 0 and _aether_silent | length > 0

    # Even in the middle of a rotation, every host accepts the key that any other uses.
    - name: Refuse to choose between keys
      ansible.builtin.fail:
        msg: >-
          The hosts have different mesh keys. Compare 'sudo aether key show' on each,
          stop the service and delete {{ _aether_key_file }} on those that are wrong, and run this again.
      run_once: true
      when: _aether_found | length > 0 and _aether_found | reject('contains', _aether_found[0].split() | first) | list | length > 0

    - name: Make the mesh key
      ansible.builtin.command:
        argv: ["{{ _aether_stage_dir }}/aether", key, new]
      run_once: true
      register: _aether_new_key
      changed_when: true
      no_log: true
      when: _aether_found | length == 0 and _aether_kept_key is not file

    - name: Give the key to a host that has none
      ansible.builtin.copy:
        content: "{{ (_aether_found[0] if _aether_found else _aether_unused_key) | trim }}\n"
        dest: "{{ _aether_key_file }}"
        owner: aether
        group: aether
        mode: "0600"
        force: false
      vars:
        _aether_unused_key: "{{ lookup('file', _aether_kept_key) if _aether_kept_key is file else _aether_new_key.stdout | default('') }}"
      no_log: true
      when: _aether_own_key.content is not defined
