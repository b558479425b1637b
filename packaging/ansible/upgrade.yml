# A rolling upgrade: one canary, then batches. Each host goes back by itself if its upgrade fails.
#   ansible-playbook -i INVENTORY upgrade.yml -e rdma_agent_version=2.2.0
# The variables are in roles/rdma_agent/defaults/main.yml.
- name: Upgrade rdma-agent
  hosts: "{{ rdma_agent_hosts | default('all') }}"
  become: true
  gather_facts: false
  # Ansible ends the play when a whole batch fails, and the canary is a batch of one.
  serial:
    - 1
    - "{{ rdma_agent_batch | default('10%') }}"
  pre_tasks:
    - name: Stop after too many failures
      vars:
        failed_hosts: "{{ ansible_play_hosts_all | difference(ansible_play_hosts) }}"
      ansible.builtin.fail:
        msg: "Not upgraded, because these hosts have failed: {{ failed_hosts | join(', ') }}"
      when: failed_hosts | length >= rdma_agent_max_failures | int
  roles:
    - rdma_agent
