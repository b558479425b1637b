# The copy is removed again, so it is no change, and check mode needs it for the plan.
- name: Send the installer
  ansible.builtin.copy:
    src: "{{ rdma_agent_installer }}"
    dest: "{{ rdma_agent_copy }}"
    mode: "0700"
  changed_when: false
  check_mode: false
