# Runs rdma_agent_command on every host that can be reached.
- name: Run the command
  vars:
    rdma_agent_may_be_down: true
  block:
    - name: Look at the host
      ansible.builtin.import_tasks: look.yml

    - name: Change the host
      ansible.builtin.command:
        argv: >-
          {{ [rdma_agent_program] + rdma_agent_command + ['--json']
             + (['--dry-run'] if ansible_check_mode else []) + rdma_agent_options }}
      register: rdma_agent_run
      when: rdma_agent_is_up
      check_mode: false
      changed_when: (rdma_agent_run.stdout | default('{}', true) | from_json).steps | default([]) | length > 0
  always:
    - name: Clean up
      ansible.builtin.import_tasks: remove.yml

- name: Fail a host that may still have what was to go
  ansible.builtin.fail:
    msg: It cannot be reached. Run the playbook again once it is back.
  when: not rdma_agent_is_up
