# Rolls a configuration out: the canaries, and then waves. It stops at the first wave with a failure.
#   ansible-playbook -i INVENTORY [-i PLAN] configure.yml -e rdma_agent_config=/path/to/config.toml
#
#   rdma_agent_config          A file on this machine, or repo:NAME
#   rdma_agent_batch           Without a plan: the size of each batch after the canary (10%)
#   rdma_agent_confirm_within  A host that cannot be reached for this long reverts by itself (2m)
#   rdma_agent_disrupt         Do not wait for running jobs (false)
#   rdma_agent_revert_all      After a failure, also revert the hosts that have been changed (false)
- name: Find the hosts that will change
  hosts: "{{ rdma_agent_hosts | default('all') }}{{ ',&rdma_agent_plan' if 'rdma_agent_plan' in groups else '' }}"
  become: true
  gather_facts: false
  vars: &shared
    is_signed: "{{ rdma_agent_config.startswith('repo:') }}"
    copy: /root/rdma-agent-rollout.toml
    disrupt: "{{ ['--disrupt'] if rdma_agent_disrupt | default(false) | bool else [] }}"
    apply: "{{ ['/usr/bin/rdma-agent', 'config', 'apply', rdma_agent_config if is_signed else copy, '--json'] + disrupt }}"
    failed_hosts: "{{ groups.rdma_agent_failed | default([]) }}"
  tasks:
    - name: Check the host
      ansible.builtin.command:
        argv: [/usr/bin/rdma-agent, check, --brief]
      register: checked
      check_mode: false
      changed_when: false
      failed_when: false
      ignore_unreachable: true

    - name: Note a host that is not well
      ansible.builtin.group_by:
        key: rdma_agent_{{ 'down' if checked is unreachable else 'faulty' if checked.stdout or checked.stderr else 'without_agent' }}
      when: checked.rc | default(1) != 0
      changed_when: false

    - name: Try the configuration
      when: checked is not unreachable and (checked.stdout ~ checked.stderr) | length > 0
      block:
        - &send
          name: Send the file
          ansible.builtin.copy:
            src: "{{ rdma_agent_config }}"
            dest: "{{ copy }}"
            mode: "0600"
          register: sent
          when: not is_signed
          changed_when: false
          check_mode: false

        - name: Plan it
          ansible.builtin.command:
            argv: "{{ apply + ['--dry-run'] }}"
          register: planned
          check_mode: false
          changed_when: false

        - name: Sort the host
          ansible.builtin.group_by:
            key: rdma_agent_{{ 'due' if (planned.stdout | from_json).steps else 'done' }}
          changed_when: false
      rescue:
        - name: Note a refusal
          ansible.builtin.group_by:
            key: rdma_agent_refused
          changed_when: false
      always:
        - &remove
          name: Remove the file
          ansible.builtin.file:
            path: "{{ copy }}"
            state: absent
          when: not is_signed
          changed_when: false
          check_mode: false

    - name: Make the waves
      ansible.builtin.import_role:
        name: rdma_agent
        tasks_from: waves

- name: Configure rdma-agent
  hosts: "{{ groups | select('match', 'rdma_agent_turn_') | sort | join(',') or '!all' }}"
  become: true
  gather_facts: false
  serial: >-
    {{ (groups | select('match', 'rdma_agent_turn_') | sort | map('extract', groups) | map('length') | list or [1])
       if 'rdma_agent_plan' in groups
       else [groups.rdma_agent_turn_000001 | default([0]) | length, rdma_agent_batch | default('10%')] }}
  vars: *shared
  # A failure is noted and not raised, since Ansible would skip the last play after one.
  ignore_errors: true
  ignore_unreachable: true
  tasks:
    - name: Stop after a bad wave
      ansible.builtin.meta: end_host
      when: failed_hosts | length > 0

    - *send

    - name: Apply it
      ansible.builtin.command:
        argv: >-
          {{ apply + ['--confirm-within', rdma_agent_confirm_within | default('2m') | string]
             + (['--dry-run'] if ansible_check_mode else []) }}
      register: applied
      when: sent is not failed and sent is not unreachable
      check_mode: false
      changed_when: applied.rc | default(1) == 0 and (applied.stdout | from_json).steps | length > 0

    - name: Note how the inventory reaches the host
      ansible.builtin.set_fact:
        rdma_agent_ssh_arguments: >-
          {{ ansible_ssh_extra_args | default(lookup('config', 'ssh_extra_args', plugin_type='connection', plugin_name='ssh')) }}

    # A connection that is already open does not show that a new one can be made.
    - name: Confirm it over a new connection
      ansible.builtin.command:
        argv: [/usr/bin/rdma-agent, config, confirm]
      vars:
        ansible_ssh_extra_args: "{{ rdma_agent_ssh_arguments }} -S none"
        ansible_control_path: none
      register: confirmed
      when: applied is changed and not ansible_check_mode
      changed_when: false

    - name: Note the result
      ansible.builtin.group_by:
        key: >-
          rdma_agent_{{ 'failed' if applied.rc | default(1) != 0 or (confirmed is not skipped and confirmed.rc | default(1) != 0)
                        else 'done' if confirmed is skipped else 'changed' }}
      changed_when: false

    - *remove

- name: End the rollout
  hosts: "{{ groups | select('match', 'rdma_agent_(changed|failed|refused)$') | join(',') or '!all' }}"
  become: true
  gather_facts: false
  vars: *shared
  tasks:
    - name: Revert the hosts that were changed
      ansible.builtin.command:
        argv: "{{ ['/usr/bin/rdma-agent', 'config', 'revert'] + disrupt }}"
      when:
        - failed_hosts | length > 0
        - rdma_agent_revert_all | default(false) | bool
        - "'rdma_agent_changed' in group_names"
      changed_when: true

    - name: Report the failure
      ansible.builtin.fail:
        msg: "The rollout stopped, because these hosts failed: {{ failed_hosts | join(', ') }}"
      when: "'rdma_agent_failed' in group_names"

    - name: Report a refusal
      ansible.builtin.fail:
        msg: "Nothing was changed here: {{ planned.stdout | default('the file could not be sent') }}"
      when: "'rdma_agent_refused' in group_names"
