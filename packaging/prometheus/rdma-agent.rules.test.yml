# promtool test rules rdma-agent.rules.test.yml
# Each alert is silent at first. Later it fires for the host `bad`, and not for the host `good`.
rule_files:
  - rdma-agent.rules.yml
tests:
  # A short failure does not count.
  - interval: 1m
    input_series:
      - series: 'rdma_agent_healthy{instance="bad"}'
        values: 0x20
      - series: 'rdma_agent_healthy{instance="good"}'
        values: 0x5 1x15
    alert_rule_test:
      - {alertname: RdmaHostUnhealthy, eval_time: 5m, exp_alerts: []}
      - alertname: RdmaHostUnhealthy
        eval_time: 12m
        exp_alerts:
          - exp_labels: {severity: warning, instance: bad}
            exp_annotations:
              summary: "bad fails its RDMA check."
              description: Run `rdma-agent check` on the host, which names each setting that is wrong and why.

  # A wrong MTU is no dead rail.
  - interval: 1m
    input_series:
      - series: 'rdma_agent_setting_ok{instance="bad",nic="eth1",setting="link.state"}'
        values: 1x4 0x10
      - series: 'rdma_agent_setting_ok{instance="good",nic="eth1",setting="link.state"}'
        values: 1x15
      - series: 'rdma_agent_setting_ok{instance="good",nic="eth1",setting="link.mtu"}'
        values: 0x15
    alert_rule_test:
      - {alertname: RdmaRailDown, eval_time: 4m, exp_alerts: []}
      - alertname: RdmaRailDown
        eval_time: 8m
        exp_alerts:
          - exp_labels: {severity: critical, instance: bad, nic: eth1, setting: link.state}
            exp_annotations:
              summary: "A rail of bad is down: eth1 link.state."
              description: Drain the host, then check the cable, the switch port and the rail's address.

  # node_exporter goes on serving the file of an agent that has stopped.
  - interval: 1m
    input_series:
      - series: 'rdma_agent_last_pass_timestamp_seconds{instance="bad"}'
        values: 0x20
      - series: 'rdma_agent_last_pass_timestamp_seconds{instance="good"}'
        values: 0+60x20
    alert_rule_test:
      - {alertname: RdmaAgentSilent, eval_time: 9m, exp_alerts: []}
      - alertname: RdmaAgentSilent
        eval_time: 12m
        exp_alerts:
          - exp_labels: {severity: warning, instance: bad}
            exp_annotations:
              summary: "rdma-agent on bad has made no pass for 10 minutes."
              description: Read `journalctl -u rdma_agent` or the pod's log, and start the agent.

  # An agent with a long interval is silent only after two of them.
  - interval: 1m
    input_series:
      - series: 'rdma_agent_last_pass_timestamp_seconds{instance="bad"}'
        values: 0x70
      - series: 'rdma_agent_pass_interval_seconds{instance="bad"}'
        values: 1800x70
    alert_rule_test:
      - {alertname: RdmaAgentSilent, eval_time: 59m, exp_alerts: []}
      - alertname: RdmaAgentSilent
        eval_time: 62m
        exp_alerts:
          - exp_labels: {severity: warning, instance: bad}
            exp_annotations:
              summary: "rdma-agent on bad has made no pass for 10 minutes."
              description: Read `journalctl -u rdma_agent` or the pod's log, and start the agent.

  # A fight that ends by itself does not count.
  - interval: 1m
    input_series:
      - series: 'rdma_agent_contested_settings{instance="bad"}'
        values: 1x10
      - series: 'rdma_agent_contested_settings{instance="good"}'
        values: 1x2 0x8
    alert_rule_test:
      - {alertname: RdmaSettingContested, eval_time: 2m, exp_alerts: []}
      - alertname: RdmaSettingContested
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: warning, instance: bad}
            exp_annotations:
              summary: "Another program keeps undoing an RDMA setting on bad."
              description: Run `rdma-agent check` on the host, then stop the program that it names or add the setting to `unmanaged`.

  # A file that is corrected at once does not count.
  - interval: 1m
    input_series:
      - series: 'rdma_agent_config_rejected{instance="bad"}'
        values: 1x10
      - series: 'rdma_agent_config_rejected{instance="good"}'
        values: 1 0x10
    alert_rule_test:
      - {alertname: RdmaConfigurationRejected, eval_time: 1m, exp_alerts: []}
      - alertname: RdmaConfigurationRejected
        eval_time: 3m
        exp_alerts:
          - exp_labels: {severity: warning, instance: bad}
            exp_annotations:
              summary: "bad rejected its new configuration, and runs the last good one."
              description: Run `rdma-agent check` on the host for the reason, then correct the file or the ConfigMap.

  # A revert counts for one hour.
  - interval: 1m
    input_series:
      - series: 'rdma_agent_config_reverted_timestamp_seconds{instance="bad"}'
        values: 0x99 6000x20
      - series: 'rdma_agent_config_reverted_timestamp_seconds{instance="good"}'
        values: 60x120
    alert_rule_test:
      - {alertname: RdmaConfigurationReverted, eval_time: 90m, exp_alerts: []}
      - alertname: RdmaConfigurationReverted
        eval_time: 105m
        exp_alerts:
          - exp_labels: {severity: info, instance: bad}
            exp_annotations:
              summary: "A change of configuration on bad was taken back in the last hour."
              description: Run `rdma-agent history` on the host for the reason, before you give that file to other hosts.

  # A storm that ended long ago does not count.
  - interval: 1m
    input_series:
      - series: 'rdma_agent_link_pause_storm{instance="bad",nic="eth1"}'
        values: 0x12 1 0x5
      - series: 'rdma_agent_link_pause_storm{instance="good",nic="eth1"}'
        values: 1 0x18
    alert_rule_test:
      - {alertname: RdmaPauseStorm, eval_time: 12m, exp_alerts: []}
      - alertname: RdmaPauseStorm
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: critical, instance: bad, nic: eth1}
            exp_annotations:
              summary: "eth1 on bad had a PFC pause storm."
              description: Drain the host before its pause frames stall the fabric, then run `rdma-agent doctor` on it.

  # One flap does not count.
  - interval: 1m
    input_series:
      - series: 'rdma_agent_link_errors_total{instance="bad",nic="eth1",kind="crc",counter="one"}'
        values: 0+5x30
      - series: 'rdma_agent_link_errors_total{instance="good",nic="eth1",kind="flaps",counter="one"}'
        values: 0x8 1x21
    alert_rule_test:
      - {alertname: RdmaLinkErrors, eval_time: 10m, exp_alerts: []}
      - alertname: RdmaLinkErrors
        eval_time: 18m
        exp_alerts:
          - exp_labels: {severity: warning, instance: bad, nic: eth1, kind: crc}
            exp_annotations:
              summary: "eth1 on bad keeps counting link errors (crc)."
              description: Clean, reseat or replace the cable and its transceivers.

  # Retransmissions are no link errors.
  - interval: 1m
    input_series:
      - series: 'rdma_agent_port_errors_total{instance="bad",device="mlx5_0",counter="symbol_error"}'
        values: 0+5x30
      - series: 'rdma_agent_port_errors_total{instance="good",device="mlx5_0",counter="packet_seq_err"}'
        values: 0+5x30
    alert_rule_test:
      - {alertname: RdmaPortErrors, eval_time: 10m, exp_alerts: []}
      - alertname: RdmaPortErrors
        eval_time: 18m
        exp_alerts:
          - exp_labels: {severity: warning, instance: bad, device: mlx5_0, counter: symbol_error}
            exp_annotations:
              summary: mlx5_0 on bad keeps counting link errors (symbol_error).
              description: Clean, reseat or replace the cable and its transceivers.

  # Old drops do not count.
  - interval: 1m
    input_series:
      - series: 'rdma_agent_link_errors_total{instance="bad",nic="eth1",kind="lossless-drops",counter="one"}'
        values: 0+5x30
      - series: 'rdma_agent_link_errors_total{instance="good",nic="eth1",kind="lossless-drops",counter="one"}'
        values: 500x30
    alert_rule_test:
      - {alertname: RdmaPacketLoss, eval_time: 10m, exp_alerts: []}
      - alertname: RdmaPacketLoss
        eval_time: 18m
        exp_alerts:
          - exp_labels: {severity: warning, instance: bad, nic: eth1, kind: lossless-drops}
            exp_annotations:
              summary: "eth1 on bad keeps dropping packets on a lossless priority."
              description: Check that PFC is on for the same priority on the switch port, and that `qos.cable_length` is not too short.

  # Here `bad` and `good` are repositories. One host has not seen that `good` was renewed.
  - interval: 1m
    input_series:
      - series: 'rdma_agent_repository_expiry_timestamp_seconds{instance="one",repository="bad",role="timestamp"}'
        values: 1210200x20
      - series: 'rdma_agent_repository_expiry_timestamp_seconds{instance="one",repository="bad",role="targets"}'
        values: 31536000x20
      - series: 'rdma_agent_repository_expiry_timestamp_seconds{instance="two",repository="good",role="timestamp"}'
        values: 60x20
      - series: 'rdma_agent_repository_expiry_timestamp_seconds{instance="three",repository="good",role="timestamp"}'
        values: 7776000x20
    alert_rule_test:
      - {alertname: RdmaRepositoryExpiring, eval_time: 9m, exp_alerts: []}
      - alertname: RdmaRepositoryExpiring
        eval_time: 12m
        exp_alerts:
          - exp_labels: {severity: warning, repository: bad, role: timestamp}
            exp_annotations:
              summary: "The timestamp metadata of bad is near its expiry, or past it."
              description: Run `rdma-agent repo refresh` (for the root, `repo rotate`), then `sudo rdma-agent versions --remember` on any one host.

  - interval: 1m
    input_series:
      - series: 'rdma_agent_restarts_last_hour{instance="good"}'
        values: 2x10
      - series: 'rdma_agent_restarts_last_hour{instance="bad"}'
        values: 2x4 3x5
    alert_rule_test:
      - {alertname: RdmaAgentCrashLoop, eval_time: 3m, exp_alerts: []}
      - alertname: RdmaAgentCrashLoop
        eval_time: 7m
        exp_alerts:
          - exp_labels: {severity: critical, instance: bad}
            exp_annotations:
              summary: "rdma-agent on bad keeps crashing."
              description: Read `journalctl -u rdma_agent`. If a new release is the cause, pause its rollout.

  - interval: 1m
    input_series:
      - series: 'rdma_agent_rolled_back_timestamp_seconds{instance="good"}'
        values: 0x10
      - series: 'rdma_agent_rolled_back_timestamp_seconds{instance="bad"}'
        values: 0x4 290x5
    alert_rule_test:
      - {alertname: RdmaAgentRolledBack, eval_time: 3m, exp_alerts: []}
      - alertname: RdmaAgentRolledBack
        eval_time: 7m
        exp_alerts:
          - exp_labels: {severity: warning, instance: bad}
            exp_annotations:
              summary: "bad has taken a release of rdma-agent back."
              description: Pause the rollout. `rdma-agent status` on the host gives the reason.

  - interval: 1m
    input_series:
      - series: 'rdma_agent_withdrawn{instance="good"}'
        values: 0x10
      - series: 'rdma_agent_withdrawn{instance="bad"}'
        values: 0x4 1x5
    alert_rule_test:
      - {alertname: RdmaAgentWithdrawn, eval_time: 3m, exp_alerts: []}
      - alertname: RdmaAgentWithdrawn
        eval_time: 7m
        exp_alerts:
          - exp_labels: {severity: critical, instance: bad}
            exp_annotations:
              summary: "bad runs a withdrawn version of rdma-agent."
              description: Run `rdma-agent rollback --from VERSION`, or upgrade.

  - interval: 1m
    input_series:
      - series: 'rdma_agent_link_flaps{instance="good",nic="eth1"}'
        values: 2x10
      - series: 'rdma_agent_link_flaps{instance="bad",nic="eth1"}'
        values: 2x4 3x5
    alert_rule_test:
      - {alertname: RdmaLinkFlapping, eval_time: 3m, exp_alerts: []}
      - alertname: RdmaLinkFlapping
        eval_time: 7m
        exp_alerts:
          - exp_labels: {severity: warning, instance: bad, nic: eth1}
            exp_annotations:
              summary: "eth1 on bad has lost its link three times or more within 12 hours"
              description: Check its cable and switch port, and then run `rdma-agent port clear-flaps`.

  - interval: 1m
    input_series:
      - series: 'rdma_agent_channel_look_timestamp_seconds{instance="good"}'
        values: 0x10
      - series: 'rdma_agent_channel_look_timestamp_seconds{instance="bad"}'
        values: 0x4 -30000x5
    alert_rule_test:
      - {alertname: RdmaAgentChannelUnread, eval_time: 3m, exp_alerts: []}
      - alertname: RdmaAgentChannelUnread
        eval_time: 7m
        exp_alerts:
          - exp_labels: {severity: warning, instance: bad}
            exp_annotations:
              summary: "bad has not been able to follow its channel for 6 hours"
              description: Run `rdma-agent status` on the host. Its repository may be down or expired, or a rehearsal may have refused a release.
