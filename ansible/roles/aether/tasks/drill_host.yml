---
- name: Fail the whole host
  block:
    # The stop keeps systemd from starting it again.
    - name: Kill all of Aether on the victim
      ansible.builtin.shell: systemctl kill --signal=KILL aether.service && systemctl stop aether.service # noqa: command-instead-of-module
      delegate_to: "{{ _aether_victim }}"
      changed_when: true

    - name: Wait until its broker runs on another host
      ansible.builtin.command:
        argv: ["{{ _aether_bin }}", mesh, list, --json]
      delegate_to: "{{ _aether_witness }}"
      environment: "{{ _aether_cli }}"
      register: _aether_meanwhile
      changed_when: false
      until: >-
        _aether_meanwhile is success and (_aether_meanwhile.stdout | from_json).brokers
        | selectattr('hostname', 'eq', _aether_target.hostname) | selectattr('status', 'eq', 'running')
        | rejectattr('host_id', 'eq', _aether_victim) | list | length > 0
      retries: "{{ aether_timeout }}"
      delay: 1
  always:
    - name: Bring the victim back
      ansible.builtin.systemd:
        name: aether.service
        state: started
      delegate_to: "{{ _aether_victim }}"

- name: Wait until its broker is home
  ansible.builtin.command:
    argv: ["{{ _aether_bin }}", mesh, list, --json]
  delegate_to: "{{ _aether_witness }}"
  environment: "{{ _aether_cli }}"
  register: _aether_meanwhile
  changed_when: false
  until: >-
    _aether_meanwhile is success and (_aether_meanwhile.stdout | from_json).brokers
    | selectattr('hostname', 'eq', _aether_target.hostname) | selectattr('host_id', 'eq', _aether_victim) | list | length > 0
  retries: "{{ aether_timeout }}"
  delay: 1
