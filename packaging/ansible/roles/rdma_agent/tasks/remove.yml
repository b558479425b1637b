- name: Remove the installer
  ansible.builtin.file:
    path: "{{ rdma_agent_copy }}"
    state: absent
  when: rdma_agent_needs_copy
  changed_when: false
  check_mode: false
