apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: rdma-agent
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: rdma-agent
  minReadySeconds: 10
  updateStrategy:
    rollingUpdate:
      # A node with a dead rail counts as unavailable, so a limit of 1 would stall most rollouts.
      maxUnavailable: 10%
  template:
    metadata:
      labels:
        app.kubernetes.io/name: rdma-agent
    spec:
      nodeSelector:
        kubernetes.io/os: linux
      tolerations:
        - operator: Exists
      priorityClassName: system-node-critical
      automountServiceAccountToken: false
      enableServiceLinks: false
      hostNetwork: true
      # Commands on the host find the agent by its process id, and the agent names the programs
      # that fight over a setting. Older kernels also hide the queue pairs of other PID namespaces.
      hostPID: true
      containers:
        - name: rdma-agent
          image: localhost/rdma-agent
          imagePullPolicy: IfNotPresent
          args: [run, --pod]
          # There is no liveness probe, because a restart mends no cable.
          readinessProbe:
            exec:
              command: [/usr/bin/rdma-agent, check, --brief]
            periodSeconds: 10
            timeoutSeconds: 30
          resources:
            requests:
              cpu: 10m
              memory: 64Mi
          securityContext:
            runAsUser: 0
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
              add: [NET_ADMIN]
            seccompProfile:
              type: RuntimeDefault
            # The default AppArmor profile and SELinux type forbid writing to /sys and to the host.
            appArmorProfile:
              type: Unconfined
            seLinuxOptions:
              type: spc_t
          volumeMounts:
            - {name: config, mountPath: /etc/rdma-agent, readOnly: true}
            - {name: machine-id, mountPath: /etc/machine-id, readOnly: true}
            - {name: state, mountPath: /var/lib/rdma-agent}
            - {name: logs, mountPath: /var/log/rdma}
            - {name: scratch, mountPath: /run}
            - {name: status, mountPath: /run/rdma-agent}
            - {name: topology, mountPath: /run/nvidia-topologyd}
            - {name: networkd-leases, mountPath: /run/systemd/netif, readOnly: true}
            - {name: network-manager-leases, mountPath: /run/NetworkManager/devices, readOnly: true}
            - {name: dhcp-leases, mountPath: /var/lib/dhcp, readOnly: true}
            - {name: dhclient-leases, mountPath: /var/lib/dhclient, readOnly: true}
            - {name: sysctls, mountPath: /host/proc/sys/net}
            - {name: sys, mountPath: /sys}
      volumes:
        - name: config
          configMap:
            name: rdma-agent
            # With the key named, a ConfigMap that lacks it is an error and not an empty configuration.
            items:
              - {key: config.toml, path: config.toml}
        # The state belongs to one machine, and is discarded under another id.
        - {name: machine-id, hostPath: {path: /etc/machine-id, type: File}}
        - {name: state, hostPath: {path: /var/lib/rdma-agent, type: DirectoryOrCreate}}
        - {name: logs, hostPath: {path: /var/log/rdma, type: DirectoryOrCreate}}
        - {name: scratch, emptyDir: {}}
        # This holds the lock that the packaged service takes too.
        - {name: status, hostPath: {path: /run/rdma-agent, type: DirectoryOrCreate}}
        - {name: topology, hostPath: {path: /run/nvidia-topologyd, type: DirectoryOrCreate}}
        # A rail's gateway may be known only from its DHCP lease.
        - {name: networkd-leases, hostPath: {path: /run/systemd/netif, type: DirectoryOrCreate}}
        - {name: network-manager-leases, hostPath: {path: /run/NetworkManager/devices, type: DirectoryOrCreate}}
        - {name: dhcp-leases, hostPath: {path: /var/lib/dhcp, type: DirectoryOrCreate}}
        - {name: dhclient-leases, hostPath: {path: /var/lib/dhclient, type: DirectoryOrCreate}}
        # The ARP settings.
        - {name: sysctls, hostPath: {path: /proc/sys/net, type: Directory}}
        # The RoCE traffic class is in configfs, and DCQCN's parameters are in sysfs or debugfs.
        - {name: sys, hostPath: {path: /sys, type: Directory}}
