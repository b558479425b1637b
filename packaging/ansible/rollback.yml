# Takes one release off exactly the hosts that have it.
#   ansible-playbook -i INVENTORY rollback.yml -e rdma_agent_from=2.3.0
- name: Roll rdma-agent back
  hosts: "{{ rdma_agent_hosts | default('all') }}"
  become: true
  gather_facts: false
  tasks:
    - name: Go back from the release
      vars:
        rdma_agent_command: [rollback, "--from={{ rdma_agent_from }}"]
      ansible.builtin.import_role:
        name: rdma_agent
        tasks_from: everywhere
