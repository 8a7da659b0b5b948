---
# Makes the mesh match the inventory. Hosts that already run change one at a time.
- name: Deploy Aether
  hosts: aether
  become: true
  gather_facts: false
  any_errors_fatal: true
  roles:
    - aether
