"""What a change of configuration does with a person's file."""

from lab import CONFIG, NEWER, NEWER_LISTED, STATE, UNIT, packages
from lab.changes import GOOD, NETWORK, OLD, apply, current, is_settled, mtu, problems, state
from lab.host import eventually
from lab.packages import by_hash

DISPLACED = f"{STATE}/backups/displaced-config.toml"


def test_the_file_comes_back_as_it_was_and_no_edit_is_lost(node):
    (node.shared / "windows.toml").write_bytes(OLD.replace("\n", "\r\n").encode("utf-16"))
    for command in (f"cp /in/windows.toml {CONFIG}", f"ln -sf /in/old.toml {CONFIG}"):
        look = f"stat -c %N {CONFIG}; md5sum {CONFIG} /in/old.toml"
        before = node.sh(f"{command}; {look}")
        node.agent("config apply /in/good.toml --confirm-within 1h")
        node.agent("config revert")
        assert node.sh(look) == before

    node.agent("config apply /in/good.toml --confirm-within 1h")
    node.sh(f"printf '[arp]\\nfilter = true\\n' >>{CONFIG}; systemctl reload {UNIT}")
    eventually(lambda: "has not been read" in problems(node))
    assert DISPLACED in node.agent("config revert").err
    assert "filter" in node.sh(f"cat {DISPLACED}") and problems(node) == ""

    node.sh(f"rm {CONFIG}; echo 'half an edit' >{CONFIG}; systemctl reload {UNIT}")
    apply(node, "[nics]\ninclude = ['eth1']\n[routing]\ngateway = '192.0.2.1'\n", code=4)
    assert "line 1" in problems(node) and "line 1" in node.agent("apply --config /in/bad.toml", 1).err
    node.agent("config apply /in/good.toml")
    assert node.sh(f"cat {DISPLACED}") == "half an edit"


def test_a_file_that_cannot_be_replaced_changes_nothing(node):
    before = state(node)
    for options in ("bind", "bind,ro"):
        node.sh(f"mount -o {options} /in/old.toml {CONFIG}")
        assert CONFIG in node.agent("config apply /in/good.toml", 1).err
        assert is_settled(node) and state(node) == before
        node.sh(f"umount {CONFIG}")


def test_a_file_that_is_not_in_force_harms_nothing(node):
    node.write(CONFIG, GOOD)
    assert "has not been read" in problems(node) and node.agent("check --json").json["status"] == "warn"
    node.sh(f"systemctl reload {UNIT}; rdma-agent check")
    assert mtu(node) == 4200 and problems(node) == ""

    metrics = "[service]\nprometheus_textfile = '/run/metrics.prom'\n"
    apply(node, GOOD + metrics)
    for text in (GOOD.replace("mtu", "mut"), GOOD + "[nics]\ninclude = ['eht*']\n"):
        node.write(CONFIG, text)
        for verb in ("reload", "restart"):
            node.sh(f"systemctl {verb} {UNIT}")
            assert node.agent("check --json").json["status"] == "warn"
        for command in ("verify", "env", "plan", "apply", "config show"):
            assert "generation 3 stays in force" in node.agent(command).err
        assert "rdma_agent_healthy 1" in node.sh("cat /run/metrics.prom")
    node.write(CONFIG, "mut = 1")
    node.agent("config check", 2)
    node.agent(f"upgrade {by_hash(node, packages.ours('deb', NEWER))} --settle 1s")
    node.assert_runs(NEWER_LISTED)


def test_a_file_that_config_apply_has_refused_stays_refused(node):
    before = node.sh(NETWORK)
    node.sh(f"cp /in/bad.toml {CONFIG}")
    node.agent(f"config apply {CONFIG}", 4)
    node.sh(f"ip -n switch addr add 10.2.0.99/24 dev peer2; systemctl reload {UNIT}; systemctl restart {UNIT}")
    assert node.sh(NETWORK) == before and "taken back" in problems(node)
    node.agent(f"config apply {CONFIG}")
    assert mtu(node) == 4200 and problems(node) == ""


def test_a_link_comes_back_with_its_generation_and_replacing_it_is_said(node):
    node.sh(f"ln -sf /in/old.toml {CONFIG}")
    for command in ("config apply", "install --config"):
        assert "was a link to /in/old.toml" in node.agent(f"{command} /in/good.toml").err
        node.agent("config revert")
        assert node.sh(f"readlink {CONFIG}") == "/in/old.toml" and current(node) == 1


def test_every_displaced_edit_is_kept(node):
    for number, name in enumerate(["good", "old", "good"]):
        node.sh(f"echo 'edit {number}' >{CONFIG}; rdma-agent config apply /in/{name}.toml")
    assert node.sh(f"cat {STATE}/backups/displaced-config*.toml").split("\n") == ["edit 0", "edit 1", "edit 2"]


def test_a_private_file_stays_private_and_check_needs_no_root(node):
    node.sh(f"chown root:daemon {CONFIG}; chmod 640 {CONFIG}; echo '# secret' >>{CONFIG}")
    apply(node, GOOD + "# secret\n", "--confirm-within 1h")
    as_nobody = "setpriv --reuid nobody --regid nogroup --clear-groups"
    for command in ("config confirm", "config revert", "install --config /in/next.toml"):
        assert node.run(f"{as_nobody} grep -rls secret /etc/rdma-agent {STATE} /run/rdma-agent", None).out == ""
        assert node.sh(f"stat -c %a:%G {CONFIG}") == "640:daemon"
        node.sh(f"{as_nobody} rdma-agent check; {as_nobody} rdma-agent status; rdma-agent {command}")
