---
# Deploys to empty hosts from a backup: ansible-playbook restore.yml -e aether_backup=FILE
- name: Restore the mesh
  hosts: aether
  become: true
  gather_facts: false
  any_errors_fatal: true
  tasks:
    - name: Restore the mesh
      ansible.builtin.import_role:
        name: aether
        tasks_from: restore
