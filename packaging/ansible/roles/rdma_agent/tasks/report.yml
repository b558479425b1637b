- name: Name the hosts that were not well or are left out
  vars:
    rdma_agent_remarks:
      rdma_agent_down: left out, as it cannot be reached
      rdma_agent_held: left out, as its package is held
      rdma_agent_without_hardware: left out, as it has no agent, no accelerator and no RDMA device
      rdma_agent_without_agent: left out, as it has no agent
      rdma_agent_refused: left out, as its dry run has failed
      rdma_agent_faulty: not healthy before this run
  ansible.builtin.debug:
    msg: "{{ group_names | select('in', rdma_agent_remarks) | map('extract', rdma_agent_remarks) | join('; ') }}"
  when: group_names | select('in', rdma_agent_remarks) | list | length > 0
