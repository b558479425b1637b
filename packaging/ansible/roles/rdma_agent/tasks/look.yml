# Sets rdma_agent_status, and sends the installer if the host's own binary will not do.
- name: Ask the installed binary
  ansible.builtin.command:
    argv: [/usr/bin/rdma-agent, status, --json]
  register: rdma_agent_own
  check_mode: false
  changed_when: false
  failed_when: false
  ignore_unreachable: "{{ rdma_agent_may_be_down | default(false) }}"

- name: Note a host that is down
  ansible.builtin.group_by:
    key: rdma_agent_down
  when: rdma_agent_own is unreachable
  changed_when: false

- name: Learn how the host stands
  when: rdma_agent_own is not unreachable
  block:
    - name: Choose the binary
      ansible.builtin.set_fact:
        rdma_agent_needs_copy: >-
          {{ rdma_agent_own.rc | default(-1) not in [0, 1] or '"failed_versions"' not in rdma_agent_own.stdout | default('') }}

    - name: Bring the installer
      ansible.builtin.import_tasks: send.yml

    - name: Ask the installer
      ansible.builtin.command:
        argv: ["{{ rdma_agent_copy }}", status, --json]
      register: rdma_agent_sent
      when: rdma_agent_needs_copy
      check_mode: false
      changed_when: false
      failed_when: rdma_agent_sent.stdout is not match('{')

    - name: Note the status
      ansible.builtin.set_fact:
        rdma_agent_status: "{{ (rdma_agent_sent if rdma_agent_needs_copy else rdma_agent_own).stdout | from_json }}"
