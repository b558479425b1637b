# Alerts on the file of [service] prometheus_textfile, as node_exporter serves it.
groups:
  - name: rdma-agent
    rules:
      - alert: RdmaHostUnhealthy
        expr: rdma_agent_healthy == 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.instance }} fails its RDMA check."
          description: Run `rdma-agent check` on the host, which names each setting that is wrong and why.

      - alert: RdmaRailDown
        expr: >-
          rdma_agent_setting_ok{setting=~"link.state|link.address|nics.presence|nics.count|routing.gateway6?|npu.link"} == 0
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: "A rail of {{ $labels.instance }} is down: {{ $labels.nic }} {{ $labels.setting }}."
          description: Drain the host, then check the cable, the switch port and the rail's address.

      # It waits for 10 minutes, or for two of the agent's intervals if that is longer.
      - alert: RdmaAgentSilent
        expr: >-
          time() - rdma_agent_last_pass_timestamp_seconds > 600
          unless time() - rdma_agent_last_pass_timestamp_seconds <= 2 * rdma_agent_pass_interval_seconds
        labels:
          severity: warning
        annotations:
          summary: "rdma-agent on {{ $labels.instance }} has made no pass for 10 minutes."
          description: Read `journalctl -u rdma_agent` or the pod's log, and start the agent.

      - alert: RdmaSettingContested
        expr: rdma_agent_contested_settings > 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "Another program keeps undoing an RDMA setting on {{ $labels.instance }}."
          description: Run `rdma-agent check` on the host, then stop the program that it names or add the setting to `unmanaged`.

      - alert: RdmaConfigurationRejected
        expr: rdma_agent_config_rejected == 1
        for: 2m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.instance }} rejected its new configuration, and runs the last good one."
          description: Run `rdma-agent check` on the host for the reason, then correct the file or the ConfigMap.

      - alert: RdmaConfigurationReverted
        expr: time() - rdma_agent_config_reverted_timestamp_seconds < 3600
        labels:
          severity: info
        annotations:
          summary: "A change of configuration on {{ $labels.instance }} was taken back in the last hour."
          description: Run `rdma-agent history` on the host for the reason, before you give that file to other hosts.

      - alert: RdmaPauseStorm
        expr: max_over_time(rdma_agent_link_pause_storm[10m]) == 1
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.nic }} on {{ $labels.instance }} had a PFC pause storm."
          description: Drain the host before its pause frames stall the fabric, then run `rdma-agent doctor` on it.

      # Errors must go on for longer than the window, so that one replugged cable does not fire this.
      - alert: RdmaLinkErrors
        expr: >-
          sum without (counter) (increase(rdma_agent_link_errors_total{kind=~"crc|fec-uncorrectable|bad-signal|flaps"}[10m])) > 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.nic }} on {{ $labels.instance }} keeps counting link errors ({{ $labels.kind }})."
          description: Clean, reseat or replace the cable and its transceivers.

      # InfiniBand ports have only these counters.
      - alert: RdmaPortErrors
        expr: >-
          increase(rdma_agent_port_errors_total{counter=~"symbol_error|port_rcv_errors|link_error_recovery|link_downed"}[10m]) > 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.device }} on {{ $labels.instance }} keeps counting link errors ({{ $labels.counter }})."
          description: Clean, reseat or replace the cable and its transceivers.

      - alert: RdmaPacketLoss
        expr: sum without (counter) (increase(rdma_agent_link_errors_total{kind="lossless-drops"}[10m])) > 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.nic }} on {{ $labels.instance }} keeps dropping packets on a lossless priority."
          description: Check that PFC is on for the same priority on the switch port, and that `qos.cable_length` is not too short.

      # Each host reports the dates that it last saw, so the latest of them counts.
      - alert: RdmaRepositoryExpiring
        expr: >-
          max by (repository, role) (rdma_agent_repository_expiry_timestamp_seconds{role="timestamp"}) - time() < 14 * 86400
          or
          max by (repository, role) (rdma_agent_repository_expiry_timestamp_seconds{role!="timestamp"}) - time() < 60 * 86400
        labels:
          severity: warning
        annotations:
          summary: "The {{ $labels.role }} metadata of {{ $labels.repository }} is near its expiry, or past it."
          description: Run `rdma-agent repo refresh` (for the root, `repo rotate`), then `sudo rdma-agent versions --remember` on any one host.

      - alert: RdmaAgentCrashLoop
        expr: rdma_agent_restarts_last_hour >= 3
        labels:
          severity: critical
        annotations:
          summary: "rdma-agent on {{ $labels.instance }} keeps crashing."
          description: Read `journalctl -u rdma_agent`. If a new release is the cause, pause its rollout.

      - alert: RdmaAgentRolledBack
        expr: rdma_agent_rolled_back_timestamp_seconds > 0 and time() - rdma_agent_rolled_back_timestamp_seconds < 86400
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.instance }} has taken a release of rdma-agent back."
          description: Pause the rollout. `rdma-agent status` on the host gives the reason.

      - alert: RdmaAgentWithdrawn
        expr: rdma_agent_withdrawn == 1
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.instance }} runs a withdrawn version of rdma-agent."
          description: Run `rdma-agent rollback --from VERSION`, or upgrade.

      - alert: RdmaLinkFlapping
        expr: rdma_agent_link_flaps >= 3
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.nic }} on {{ $labels.instance }} has lost its link three times or more within 12 hours"
          description: Check its cable and switch port, and then run `rdma-agent port clear-flaps`.

      - alert: RdmaAgentChannelUnread
        expr: time() - rdma_agent_channel_look_timestamp_seconds > 6 * 3600
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.instance }} has not been able to follow its channel for 6 hours"
          description: Run `rdma-agent status` on the host. Its repository may be down or expired, or a rehearsal may have refused a release.
