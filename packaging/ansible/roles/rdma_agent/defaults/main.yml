# An exact version, a requirement such as "~2.1", or "latest".
rdma_agent_version: latest
# Mirrors and the hash of their root. Hosts that remember a repository need neither.
rdma_agent_repositories: []
rdma_agent_trust_sha256: ""
# More flags for `rdma-agent install`, such as ["--recipe", "lossless"].
rdma_agent_options: []
# The binary on this machine to send to hosts that lack it, such as those with the vendor's agent.
rdma_agent_installer: /usr/bin/rdma-agent
# No further batch is started once this many hosts have failed.
rdma_agent_max_failures: 3
