---
- name: Make a directory for the load
  ansible.builtin.tempfile:
    state: directory
    prefix: aether-drill-
  register: _aether_scratch

- name: Inflict the fault under load
  block:
    - name: Start a publisher and a subscriber on the victim's broker
      ansible.builtin.script:
        cmd: drill-load.sh start {{ _aether_bin }} {{ _aether_scratch.path | quote }} {{ aether_timeout }}
      environment: "{{ _aether_client }}"
      changed_when: true

    - name: Kill the broker, and follow its recovery
      ansible.builtin.command:
        argv: "{{ [_aether_bin, 'mesh', 'kill', _aether_target.hostname, '--wait', '--yes'] + (['--wipe'] if aether_drill == 'wipe' else []) }}"
      environment: "{{ _aether_cli }}"
      register: _aether_recovery
      changed_when: true
      when: aether_drill != 'host'

    - name: Fail the whole host
      ansible.builtin.include_tasks:
        file: drill_host.yml
        apply:
          run_once: true
      when: aether_drill == 'host'

    - name: Wait until the mesh is whole again
      ansible.builtin.import_tasks: wait.yml

    - name: Check that every acked message came once and in order
      ansible.builtin.script:
        cmd: drill-load.sh audit {{ _aether_bin }} {{ _aether_scratch.path | quote }} {{ aether_timeout }}
      environment: "{{ _aether_client }}"
      register: _aether_audit
      changed_when: false
  always:
    - name: End the load
      ansible.builtin.file:
        path: "{{ _aether_scratch.path }}"
        state: absent

- name: Report
  ansible.builtin.debug:
    msg: |-
      {{ _aether_recovery.stdout | default('The others took over from ' ~ _aether_victim ~ ', which is back.') }}

      {{ _aether_audit.stdout | trim }}
