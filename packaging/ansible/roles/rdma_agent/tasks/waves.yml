# Puts each host that is due into rdma_agent_turn_N. The canaries are hosts that really change.
- name: Give the host its turn
  vars:
    rdma_agent_faulty_hosts: "{{ groups.rdma_agent_faulty | default([]) }}"
    rdma_agent_canary: >-
      {{ (groups[rdma_agent_kind] | select('in', groups.rdma_agent_due) | first if rdma_agent_kind is defined else '')
         if 'rdma_agent_plan' in groups
         else ansible_play_hosts_all | select('in', groups.rdma_agent_due) | reject('in', rdma_agent_faulty_hosts) | first
              | default(ansible_play_hosts_all | select('in', groups.rdma_agent_due) | first) }}
  ansible.builtin.group_by:
    key: >-
      rdma_agent_turn_{{ '%06d' % (1 if 'rdma_agent_on_trial' in group_names or inventory_hostname == rdma_agent_canary
                                   else rdma_agent_wave | default(2) | int) }}
  when: "'rdma_agent_due' in group_names or 'rdma_agent_on_trial' in group_names"
  changed_when: false

- name: Report what is amiss before the rollout
  ansible.builtin.import_tasks: report.yml
