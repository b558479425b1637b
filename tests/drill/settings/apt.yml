# A careful rolling upgrade with Ansible's apt module: one canary, then batches, and a stop at the first failure.
- name: Upgrade rdma-agent with apt
  hosts: all
  become: true
  gather_facts: false
  serial: [1, 25%]
  max_fail_percentage: 0
  tasks:
    - name: Install the version
      ansible.builtin.apt:
        name: "rdma-agent={{ version }}*"
        update_cache: true

    - name: Let the service settle
      ansible.builtin.pause:
        seconds: "{{ settle }}"
      when: settle | int > 0

    - name: Require a service that is up, and a healthy host
      ansible.builtin.shell: systemctl is-active rdma_agent && /etc/sysop/rdma_service/agent_tobhpc/rdma-agent-check
      changed_when: false
