---
# Fails one host's broker under load, and checks that nothing acked was lost. --limit picks the host.
- name: Run a failure drill
  hosts: aether
  become: true
  gather_facts: false
  any_errors_fatal: true
  tasks:
    - name: Run a failure drill
      ansible.builtin.import_role:
        name: aether
        tasks_from: drill
