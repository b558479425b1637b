# Rolls a configuration out: one canary, then batches. It stops at the first batch with a failure.
#   ansible-playbook -i INVENTORY configure.yml -e rdma_agent_config=/path/to/config.toml
#
#   rdma_agent_config          A file on this machine, or repo:NAME
#   rdma_agent_batch           The size of each batch after the canary (10%)
#   rdma_agent_confirm_within  A host that cannot be reached for this long reverts by itself (2m)
#   rdma_agent_disrupt         Do not wait for running jobs (false)
#   rdma_agent_revert_all      After a failure, also revert the hosts that have been changed (false)
- name: Configure rdma-agent
  hosts: "{{ rdma_agent_hosts | default('all') }}"
  become: true
  gather_facts: false
  serial:
    - 1
    - "{{ rdma_agent_batch | default('10%') }}"
  vars:
    is_signed: "{{ rdma_agent_config.startswith('repo:') }}"
    copy: /root/rdma-agent-rollout.toml
    # A failure is noted and not raised, since Ansible would skip the last play after one.
    failed_hosts: >-
      {{ ansible_play_hosts_all | map('extract', hostvars) | selectattr('rdma_agent_failure', 'defined')
         | map(attribute='inventory_hostname') | list }}
  ignore_errors: true
  ignore_unreachable: true
  tasks:
    - name: Stop after a bad batch
      ansible.builtin.meta: end_host
      when: failed_hosts | length > 0

    - name: Send the file
      ansible.builtin.copy:
        src: "{{ rdma_agent_config }}"
        dest: "{{ copy }}"
        mode: "0600"
      register: sent
      when: not is_signed
      changed_when: false
      check_mode: false

    - name: Apply it
      ansible.builtin.command:
        argv: >-
          {{ ['/usr/bin/rdma-agent', 'config', 'apply', rdma_agent_config if is_signed else copy, '--json']
             + ['--confirm-within', rdma_agent_confirm_within | default('2m') | string]
             + (['--disrupt'] if rdma_agent_disrupt | default(false) | bool else [])
             + (['--dry-run'] if ansible_check_mode else []) }}
      register: applied
      when: sent is not failed and sent is not unreachable
      check_mode: false
      changed_when: applied.rc | default(1) == 0 and (applied.stdout | from_json).steps | length > 0

    # A connection that is already open does not show that a new one can be made.
    - name: Confirm it over a new connection
      ansible.builtin.command:
        argv: [/usr/bin/rdma-agent, config, confirm]
      vars:
        ansible_ssh_extra_args: -S none
      register: confirmed
      when: applied is changed and not ansible_check_mode
      changed_when: false

    - name: Note a failure
      ansible.builtin.set_fact:
        rdma_agent_failure: true
      when: applied.rc | default(1) != 0 or (confirmed is not skipped and confirmed.rc | default(1) != 0)

    - name: Note a change
      ansible.builtin.set_fact:
        rdma_agent_changed: true
      when: confirmed.rc | default(1) == 0

    - name: Remove the file
      ansible.builtin.file:
        path: "{{ copy }}"
        state: absent
      when: not is_signed
      changed_when: false
      check_mode: false

- name: End the rollout
  hosts: "{{ rdma_agent_hosts | default('all') }}"
  become: true
  gather_facts: false
  vars:
    failed_hosts: >-
      {{ ansible_play_hosts_all | map('extract', hostvars) | selectattr('rdma_agent_failure', 'defined')
         | map(attribute='inventory_hostname') | list }}
  tasks:
    - name: Revert the hosts that were changed
      ansible.builtin.command:
        argv: >-
          {{ ['/usr/bin/rdma-agent', 'config', 'revert']
             + (['--disrupt'] if rdma_agent_disrupt | default(false) | bool else []) }}
      when:
        - failed_hosts | length > 0
        - rdma_agent_revert_all | default(false) | bool
        - rdma_agent_changed is defined
      changed_when: true

    - name: Report the failure
      ansible.builtin.fail:
        msg: "The rollout stopped, because these hosts failed: {{ failed_hosts | join(', ') }}"
      when: rdma_agent_failure is defined
