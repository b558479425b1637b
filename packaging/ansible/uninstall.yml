# Removes the agent, and leaves the network as it is.
#   ansible-playbook -i INVENTORY uninstall.yml -e '{"rdma_agent_options": ["--purge"]}'
- name: Uninstall rdma-agent
  hosts: "{{ rdma_agent_hosts | default('all') }}"
  become: true
  gather_facts: false
  tasks:
    - name: Remove the agent
      vars:
        rdma_agent_command: [uninstall]
      ansible.builtin.import_role:
        name: rdma_agent
        tasks_from: everywhere
