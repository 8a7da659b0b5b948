---
# All that can be done on every host at once, since it disturbs nothing that runs.
- name: Prepare
  any_errors_fatal: true
  block:
    - name: Check the inventory
      ansible.builtin.import_tasks: check.yml

    - name: Stage the files
      ansible.builtin.import_tasks: stage.yml

    - name: Survey the host
      ansible.builtin.import_tasks: survey.yml

    - name: Settle the mesh key
      ansible.builtin.import_tasks: key.yml

    - name: Keep the build that is to be replaced
      ansible.builtin.include_tasks: keep_build.yml
      when: _aether_state == 'outdated' and 'aether' in _aether_changes and not ansible_check_mode
