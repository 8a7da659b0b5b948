---
# Starts the hosts that are new in the inventory, and restarts none that runs.
- name: Add hosts to the mesh
  hosts: aether
  become: true
  gather_facts: false
  any_errors_fatal: true
  tasks:
    - name: Add hosts to the mesh
      ansible.builtin.import_role:
        name: aether
        tasks_from: add
