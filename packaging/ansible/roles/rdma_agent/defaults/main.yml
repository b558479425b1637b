# An exact version, a requirement such as "~2.1", or "latest". A plan sets this and the next.
rdma_agent_version: latest
rdma_agent_allow_downgrade: false
# Mirrors and the hash of their root. Hosts that remember a repository need neither.
rdma_agent_repositories: []
rdma_agent_trust_sha256: ""
# More flags for the command, such as ["--recipe", "lossless"], or ["--purge"] for uninstall.yml.
rdma_agent_options: []
# The binary on this machine. It is sent to hosts whose own is missing, broken or older than 2.2.
rdma_agent_installer: /usr/bin/rdma-agent
# Put no agent on a host that has neither an accelerator nor an RDMA device.
rdma_agent_if_needed: true
# Without a plan: the size of each batch after the canary.
rdma_agent_batch: 10%
# No further wave is started once a canary has failed, or this many other hosts.
rdma_agent_max_failures: 3
# How long a new version is watched. The next wave always waits for the canaries' trial.
rdma_agent_trial: 15m
rdma_agent_wait_for_every_trial: "{{ 'rdma_agent_plan' in groups }}"
# In seconds. A trial takes longer while its service is stopped.
rdma_agent_trial_timeout: 7200
