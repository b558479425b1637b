# A rolling upgrade: the canaries, their trial, and then waves. Each host goes back by itself if its upgrade fails.
#   ansible-playbook -i INVENTORY -i PLAN upgrade.yml
#   ansible-playbook -i INVENTORY upgrade.yml -e rdma_agent_version=2.2.0
# The variables are in roles/rdma_agent/defaults/main.yml.
- name: Find the hosts that will change
  hosts: "{{ rdma_agent_hosts | default('all') }}{{ ',&rdma_agent_plan' if 'rdma_agent_plan' in groups else '' }}"
  become: true
  gather_facts: false
  tasks:
    - name: Survey
      ansible.builtin.import_role:
        name: rdma_agent
        tasks_from: survey
    - name: Make the waves
      ansible.builtin.import_role:
        name: rdma_agent
        tasks_from: waves

- name: Upgrade rdma-agent
  hosts: "{{ groups | select('match', 'rdma_agent_turn_') | sort | join(',') or '!all' }}"
  become: true
  gather_facts: false
  serial: >-
    {{ (groups | select('match', 'rdma_agent_turn_') | sort | map('extract', groups) | map('length') | list or [1])
       if 'rdma_agent_plan' in groups
       else [groups.rdma_agent_turn_000001 | default([0]) | length, rdma_agent_batch | default('10%')] }}
  pre_tasks:
    - name: Stop after a failed canary, or too many failures
      vars:
        failed_hosts: "{{ ansible_play_hosts_all | difference(ansible_play_hosts) }}"
      ansible.builtin.fail:
        msg: "Not upgraded, because these hosts have failed: {{ failed_hosts | join(', ') }}"
      when: >-
        failed_hosts | length >= rdma_agent_max_failures | int
        or failed_hosts | intersect(groups.rdma_agent_turn_000001 | default([])) | length > 0
  roles:
    - rdma_agent

- name: End the rollout
  hosts: "{{ 'rdma_agent_refused' if 'rdma_agent_refused' in groups else '!all' }}"
  gather_facts: false
  tasks:
    - name: Report a refusal
      ansible.builtin.fail:
        msg: "Nothing was changed here: {{ rdma_agent_rehearsal.stdout | default('its survey has failed') }}"
