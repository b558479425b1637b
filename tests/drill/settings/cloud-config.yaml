#cloud-config
write_files:
  # The distribution's own sources are left out, which favours apt.
  - path: /etc/apt/sources.list
    content: deb [signed-by=/etc/apt/keyrings/rdma-agent.asc] http://127.0.0.1:8000/public ./
  - path: /etc/apt/keyrings/rdma-agent.asc
    encoding: base64
    content: KEY
packages: [rdma-agent]
