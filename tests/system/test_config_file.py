"""What a change of configuration does with a person's file."""

from lab import CONFIG, STATE, UNIT
from lab.changes import OLD, apply, is_settled, problems, state
from lab.host import eventually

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
