- name: Bring the installer
  ansible.builtin.import_tasks: send.yml

- name: Ask the installer
  ansible.builtin.command:
    argv: ["{{ rdma_agent_copy }}", status, --json]
  register: rdma_agent_sent
  check_mode: false
  changed_when: false
  failed_when: rdma_agent_sent.stdout is not match('{')
