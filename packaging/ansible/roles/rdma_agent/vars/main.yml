rdma_agent_copy: /root/.rdma-agent-installer
rdma_agent_is_up: "{{ rdma_agent_own is defined and rdma_agent_own is not unreachable }}"
rdma_agent_needs_copy: >-
  {{ rdma_agent_is_up
     and (rdma_agent_own.rc | default(-1) not in [0, 1] or '"failed_versions"' not in rdma_agent_own.stdout | default('')) }}
rdma_agent_status: "{{ (rdma_agent_sent if rdma_agent_needs_copy else rdma_agent_own).stdout | from_json }}"
rdma_agent_program: "{{ rdma_agent_copy if rdma_agent_needs_copy else '/usr/bin/rdma-agent' }}"
rdma_agent_install: >-
  {{ [rdma_agent_program, 'install', rdma_agent_version | string, '--json']
     + rdma_agent_repositories | map('regex_replace', '^', '--repo=') | list
     + (['--trust-sha256', rdma_agent_trust_sha256] if rdma_agent_trust_sha256 else [])
     + (['--allow-downgrade'] if rdma_agent_allow_downgrade | bool and '--allow-downgrade' not in rdma_agent_options else [])
     + (['--if-needed'] if rdma_agent_if_needed | bool and not rdma_agent_status.installed | default(false)
        and '--if-needed' not in rdma_agent_options else [])
     + ([] if rdma_agent_options | select('match', '--trial') | list else ['--trial', rdma_agent_trial | string])
     + rdma_agent_options }}
