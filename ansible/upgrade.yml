---
# Brings a new build or new settings to one host at a time, and stops at the first failure.
- name: Prepare the upgrade
  hosts: aether
  become: true
  gather_facts: false
  any_errors_fatal: true
  tasks:
    - name: Stage and check the new files
      ansible.builtin.import_role:
        name: aether
        tasks_from: upgrade

- name: Upgrade
  hosts: aether
  serial: 1
  become: true
  gather_facts: false
  any_errors_fatal: true
  tasks:
    - name: Change this host
      ansible.builtin.import_role:
        name: aether
        tasks_from: turn
