- name: Bring the host to the version
  block:
    - name: Look at the host, unless a survey has, or bring the installer again
      ansible.builtin.include_tasks: "{{ 'send.yml' if rdma_agent_is_up else 'look.yml' }}"
      when: rdma_agent_needs_copy or not rdma_agent_is_up

    - name: Install or upgrade
      ansible.builtin.command:
        argv: "{{ rdma_agent_install + (['--dry-run'] if ansible_check_mode else []) }}"
      register: rdma_agent_run
      check_mode: false
      changed_when: (rdma_agent_run.stdout | default('{}', true) | from_json).steps | default([]) | length > 0

    - name: See the trial through
      when:
        - not ansible_check_mode
        - (rdma_agent_run.stdout | from_json).trial is not none
        - (rdma_agent_run.stdout | from_json).health.service.active_state != 'inactive'
        - "'rdma_agent_turn_000001' in group_names or rdma_agent_wait_for_every_trial | bool"
      block:
        - name: Wait for the trial to end
          ansible.builtin.wait_for:
            path: /var/lib/rdma-agent/trial.json
            state: absent
            timeout: "{{ rdma_agent_trial_timeout }}"

        - name: Require that the release has stayed
          ansible.builtin.command:
            argv: ["{{ rdma_agent_program }}", status, --json]
          register: rdma_agent_after
          changed_when: false
          failed_when: (rdma_agent_after.stdout | from_json).version != (rdma_agent_run.stdout | from_json).version
  always:
    - name: Clean up
      ansible.builtin.import_tasks: remove.yml
