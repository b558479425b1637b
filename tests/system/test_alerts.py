"""The alert rules, judged by promtool, and the metrics that they name, as real node_exporter serves them."""

import re
import time
from pathlib import Path

from lab import CHECKOUT, CONFIG, UNIT, VERSION, mlx5, packages
from lab.host import eventually, local

RULES = CHECKOUT / "packaging/prometheus/rdma-agent.rules.yml"
CASES = RULES.with_name("rdma-agent.rules.test.yml")
GOOD = """[link]
mtu = 4200
[service]
prometheus_textfile = '/var/lib/metrics/rdma.prom'
max_repairs = 3
interval = '1s'
"""
DAY = 86400


def test_each_alert_has_a_case_that_fires_and_one_that_does_not():
    local("promtool", "check", "rules", RULES)
    local("promtool", "test", "rules", CASES)
    for alert in re.findall(r"alert: (\w+)", RULES.read_text()):
        assert re.search(rf"alertname: {alert}, .*exp_alerts: \[\]", CASES.read_text())
        assert re.search(rf"alertname: {alert}\n.*\n.*exp_alerts:\n +- ", CASES.read_text())


def test_node_exporter_serves_every_metric_that_a_rule_names(debian, serve, tmp_path):
    mlx5.add_adapters(debian, 2)
    repository = packages.Repository(tmp_path, packages.ours("deb"))
    repository.do("release", "stable", VERSION)
    repository.do("refresh", "--expires", "2d")
    debian.write(CONFIG, GOOD)
    debian.agent(f"install --channel stable --follow {repository.flags(serve(debian, repository.dir))}")
    debian.sh(
        f"systemd-run -q {debian.put(Path('/usr/bin/prometheus-node-exporter'))} --web.listen-address=127.0.0.1:9100"
        " --collector.disable-defaults --collector.textfile --collector.textfile.directory=/var/lib/metrics"
    )

    def scrape():
        return debian.run("curl -s http://127.0.0.1:9100/metrics", None).out

    def value(sample):
        found = re.search(rf"^rdma_agent_{sample} (\S+)$", scrape(), re.MULTILINE)
        return float(found[1]) if found else -1

    expiry = 'repository_expiry_timestamp_seconds{.*role="timestamp"}'
    eventually(lambda: abs(value(expiry) - time.time() - 2 * DAY) < 600)
    eventually(lambda: abs(value("channel_look_timestamp_seconds{.*}") - time.time()) < 600)
    served = scrape()
    assert "node_textfile_scrape_error 0" in served
    named = set(re.findall(r"rdma_agent_\w+", RULES.read_text()))
    assert named and named <= set(re.findall(r"^rdma_agent_\w+", served, re.MULTILINE))
    calm = ("healthy", "contested_settings", "config_rejected", "config_reverted_timestamp_seconds")
    assert [value(name) for name in calm] == [1, 0, 0, 0]

    repository.do("refresh")
    debian.agent("versions --remember")
    eventually(lambda: abs(value(expiry) - time.time() - 90 * DAY) < 600)

    debian.write("/tmp/new.toml", GOOD.replace("4200", "4300"))
    debian.agent("config apply /tmp/new.toml --confirm-within 1s")
    eventually(lambda: abs(value("config_reverted_timestamp_seconds") - time.time()) < 600)
    eventually(lambda: debian.agent("status --json", None).json["config_pending"] is None)

    debian.sh(f"echo nonsense >>{CONFIG}; systemctl reload {UNIT}; ip link set peer2 down")
    eventually(lambda: value("config_rejected") == 1)
    eventually(lambda: value('setting_ok{nic="eth2",setting="link.state"}') == 0 and value("healthy") == 0)
    eventually(lambda: debian.succeeds("ip link set eth1 mtu 1500") and value("contested_settings") == 1)
