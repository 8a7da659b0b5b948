---
# These go together, since a first cluster forms only once all its orchestrators answer.
- name: Start the hosts that do not run
  ansible.builtin.include_tasks:
    file: activate.yml
    apply:
      any_errors_fatal: true
  when: _aether_state == 'down'
