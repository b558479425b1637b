- name: Look for the binary
  ansible.builtin.stat:
    path: /usr/bin/rdma-agent
    get_checksum: false
  register: rdma_agent_binary

- name: Bring the host to the version
  block:
    # The copy is removed again, so it is no change, and check mode needs it for the plan.
    - name: Send the installer
      ansible.builtin.copy:
        src: "{{ rdma_agent_installer }}"
        dest: /root/.rdma-agent-installer
        mode: "0700"
      when: not rdma_agent_binary.stat.exists
      changed_when: false
      check_mode: false

    - name: Install or upgrade
      ansible.builtin.command:
        argv: >-
          {{ ['/usr/bin/rdma-agent' if rdma_agent_binary.stat.exists else '/root/.rdma-agent-installer']
             + ['install', rdma_agent_version | string, '--json']
             + rdma_agent_repositories | map('regex_replace', '^', '--repo=') | list
             + (['--trust-sha256', rdma_agent_trust_sha256] if rdma_agent_trust_sha256 else [])
             + (['--dry-run'] if ansible_check_mode else ['--require-healthy'])
             + rdma_agent_options }}
      register: rdma_agent_run
      check_mode: false
      changed_when: (rdma_agent_run.stdout | default('{}', true) | from_json).steps | default([]) | length > 0
  always:
    - name: Remove the installer
      ansible.builtin.file:
        path: /root/.rdma-agent-installer
        state: absent
      when: not rdma_agent_binary.stat.exists
      changed_when: false
      check_mode: false
