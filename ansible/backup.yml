---
# Saves the mesh's messages, users and topology on the control machine.
- name: Back up the mesh
  hosts: aether
  become: true
  gather_facts: false
  any_errors_fatal: true
  tasks:
    - name: Back up the mesh
      ansible.builtin.import_role:
        name: aether
        tasks_from: backup
