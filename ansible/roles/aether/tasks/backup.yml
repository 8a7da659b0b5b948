---
- name: Back up the mesh
  run_once: true
  when: not ansible_check_mode
  block:
    - name: Find a host
      ansible.builtin.import_tasks: witness.yml

    - name: Name the backup
      ansible.builtin.set_fact:
        _aether_backup_file: "{{ aether_backup_dir | expanduser | realpath }}/{{ aether_mesh_id }}-{{ now(utc=true, fmt='%Y%m%dT%H%M%SZ') }}.backup"

    # It is the SSH user's, since fetch reads all of a file into memory where it must become root.
    - name: Make a directory for it on the host
      ansible.builtin.tempfile:
        state: directory
        path: /var/tmp
        prefix: aether-backup-
      delegate_to: "{{ _aether_witness }}"
      become: false
      register: _aether_scratch

    - name: Take the backup
      delegate_to: "{{ _aether_witness }}"
      vars:
        _aether_taken: "{{ _aether_scratch.path }}/mesh.backup"
      block:
        - name: Take the backup
          ansible.builtin.command:
            argv: ["{{ _aether_bin }}", backup, "{{ _aether_taken }}"]
            creates: "{{ _aether_taken }}"
          environment: "{{ _aether_cli }}"
          register: _aether_backed_up

        - name: Verify it
          ansible.builtin.command:
            argv: ["{{ _aether_bin }}", backup, verify, "{{ _aether_taken }}"]
          changed_when: false

        - name: Hand it to the SSH user
          ansible.builtin.file:
            path: "{{ _aether_taken }}"
            owner: "{{ _aether_scratch.uid }}"
            mode: "0600"

        - name: Keep the key, without which clients would not know a restored mesh
          ansible.builtin.import_tasks: keep_key.yml

        - name: Make the directory for backups
          ansible.builtin.file:
            path: "{{ _aether_backup_file | dirname }}"
            state: directory
            mode: "0700"
          delegate_to: localhost
          become: false
          when: _aether_backup_file | dirname is not directory

        - name: Fetch it, and compare the checksums
          ansible.builtin.fetch:
            src: "{{ _aether_taken }}"
            dest: "{{ _aether_backup_file }}"
            flat: true
            validate_checksum: true
          become: false

        - name: Keep it from other users
          ansible.builtin.file:
            path: "{{ _aether_backup_file }}"
            mode: "0600"
          delegate_to: localhost
          become: false
      always:
        - name: Delete the host's copy
          ansible.builtin.file:
            path: "{{ _aether_scratch.path }}"
            state: absent

    - name: Say where it is
      ansible.builtin.debug:
        msg: |-
          {{ _aether_backed_up.stderr }}
          It is verified, and in {{ _aether_backup_file }}
