apiVersion: v1
kind: Namespace
metadata:
  name: rdma-agent
  labels:
    # No lower level allows the host's network or its folders.
    pod-security.kubernetes.io/enforce: privileged
