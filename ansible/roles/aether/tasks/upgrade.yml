---
- name: Prepare
  ansible.builtin.import_tasks: prepare.yml

- name: Check that there is something to upgrade
  ansible.builtin.assert:
    that: _aether_installed | bool
    fail_msg: "{{ inventory_hostname }} has no Aether yet: run add-host.yml or deploy.yml."
    quiet: true

# The others' turns wait for a whole mesh, so a host at which an upgrade failed comes first.
- name: Start the hosts that do not run
  ansible.builtin.import_tasks: start.yml
