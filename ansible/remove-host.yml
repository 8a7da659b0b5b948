---
# Drains a host and takes it out of the mesh: ansible-playbook remove-host.yml --limit HOST
- name: Remove a host from the mesh
  hosts: aether
  become: true
  gather_facts: false
  any_errors_fatal: true
  tasks:
    - name: Remove a host from the mesh
      ansible.builtin.import_role:
        name: aether
        tasks_from: remove
