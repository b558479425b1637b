# Rehearses the install and sorts the host into a group, so that what was wrong before stops nothing.
- name: Survey the host
  vars:
    rdma_agent_may_be_down: true
  block:
    - name: Look at the host
      ansible.builtin.import_tasks: look.yml

    - name: Rehearse
      ansible.builtin.command:
        argv: "{{ rdma_agent_install + ['--dry-run'] }}"
      register: rdma_agent_rehearsal
      when: rdma_agent_is_up and not rdma_agent_status.held | default(false)
      check_mode: false
      changed_when: false

    - name: Sort the host
      vars:
        rdma_agent_planned: "{{ rdma_agent_rehearsal.stdout | from_json }}"
      ansible.builtin.group_by:
        key: >-
          rdma_agent_{{ 'down' if not rdma_agent_is_up
                        else 'held' if rdma_agent_rehearsal is skipped
                        else 'without_hardware' if rdma_agent_planned.action == 'skip'
                        else 'due' if rdma_agent_planned.steps
                        else 'on_trial' if rdma_agent_planned.trial else 'done' }}
      changed_when: false

    - name: Note a host that is faulty already
      ansible.builtin.group_by:
        key: rdma_agent_faulty
      when: rdma_agent_is_up and rdma_agent_status.installed | default(false) and not rdma_agent_status.healthy
      changed_when: false
  rescue:
    - name: Note a refusal
      ansible.builtin.group_by:
        key: rdma_agent_refused
      changed_when: false
  always:
    - name: Clean up
      ansible.builtin.import_tasks: remove.yml
