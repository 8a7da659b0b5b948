---
# Stops and uninstalls Aether. The data stays, unless -e aether_purge=true.
- name: Tear down the mesh
  hosts: aether
  become: true
  gather_facts: false
  any_errors_fatal: true
  tasks:
    - name: Tear down the mesh
      ansible.builtin.import_role:
        name: aether
        tasks_from: teardown
