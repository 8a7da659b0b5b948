---
- name: Prepare
  ansible.builtin.import_tasks: prepare.yml

- name: Start the hosts that do not run
  ansible.builtin.import_tasks: start.yml

- name: Furnish the mesh
  ansible.builtin.import_tasks: furnish.yml

- name: Name the hosts that were left behind
  ansible.builtin.debug:
    msg: "{{ inventory_hostname }} has a new {{ _aether_changes | join(' and ') }} waiting: deploy.yml puts that to use."
  when: _aether_state == 'outdated'
