# Learns rdma_agent_status, and sends the installer if the host's own binary will not do.
# Even a task that is skipped costs the controller time for each host, so the rare ones are in a file of their own.
- name: Ask the installed binary
  ansible.builtin.command:
    argv: [/usr/bin/rdma-agent, status, --json]
  register: rdma_agent_own
  check_mode: false
  changed_when: false
  failed_when: false
  ignore_unreachable: "{{ rdma_agent_may_be_down | default(false) }}"

- name: Use the installer instead
  ansible.builtin.include_tasks: ask_installer.yml
  when: rdma_agent_needs_copy
