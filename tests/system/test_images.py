"""Baking the agent into an image, and what a clone of a host keeps."""

import pytest

from lab import CONFIG, IMAGES, NEWER, NEWER_LISTED, STATE, UNIT, VERSION_LISTED, packages
from lab.changes import NETWORK, add_rails, mtu
from lab.host import local
from lab.packages import by_hash

# As Kickstart's %post and curtin make it: with the builder's /dev, /proc, /sys and /run.
MAKE_CHROOT = """
mkdir /srv/image; mount -t tmpfs image /srv/image; cd /srv/image
cp -a /etc /var /bin /sbin /lib /lib64 .
mkdir dev proc sys run in tmp usr /srv/layer
mount -t tmpfs layer /srv/layer; mkdir /srv/layer/upper /srv/layer/work
mount -t overlay usr -o lowerdir=/usr,upperdir=/srv/layer/upper,workdir=/srv/layer/work usr
for folder in dev proc sys run in; do mount --rbind /$folder $folder; done
"""
CHROOTS = {
    "chroot": "chroot /srv/image",
    "with its own processes": "unshare --pid --fork --mount-proc=/srv/image/proc chroot /srv/image",
}


@pytest.mark.parametrize("way", CHROOTS)
def test_a_chroot_gets_an_enabled_agent_and_nothing_of_its_builder(host, way):
    add_rails(host).sh(MAKE_CHROOT + "ip link set eth1 mtu 9000")
    network, inside = host.sh(NETWORK), CHROOTS[way]

    def agent(arguments):
        return host.run(f"{inside} /in/rdma-agent {arguments} --json").json

    assert agent("install --config /in/good.toml --dry-run")["items"] == []
    assert agent("install --config /in/good.toml --if-needed")["health"]["check"] is None
    assert (
        agent(f"upgrade {by_hash(host, packages.ours(host.format, NEWER))} --recipe lossy")["version"] == NEWER_LISTED
    )
    assert agent("rollback")["version"] == VERSION_LISTED
    assert "4200" in host.sh(f"cat /srv/image{CONFIG}")
    agent("uninstall --purge")
    files = {packages.unit_path(host.format, UNIT): f"[Service]\nExecStart=/bin/sleep 9\n{packages.INSTALL}"}
    vendors = packages.build(host.format, "1.1.10", files, {})
    host.sh(f"{inside} {'dpkg -i' if host.format == 'deb' else 'rpm -U'} {host.put(vendors)}")
    host.sh(f"systemctl --root /srv/image enable {UNIT}")
    assert agent("install")["migration"]["carried_over"] == []

    assert host.sh(f"systemctl --root /srv/image is-enabled {UNIT}") == "enabled"
    assert not host.exists(f"/srv/image{STATE}/engine.json")
    assert host.unit() == "inactive (dead)"
    assert host.sh(NETWORK) == network


def test_removal_in_a_chroot_leaves_the_builders_own_agent_alone(debian):
    add_rails(debian).sh(MAKE_CHROOT)
    debian.sh("chroot /srv/image /in/rdma-agent install")
    debian.agent("install")
    pid = debian.main_pid()
    assert "chroot" in debian.run("chroot /srv/image /in/rdma-agent uninstall --restore", 1).err
    debian.sh("chroot /srv/image /in/rdma-agent uninstall --purge")
    assert debian.main_pid() == pid
    assert debian.exists("/run/rdma-agent/status.json")


def test_the_presets_of_a_first_boot_leave_the_agent_enabled(host):
    host.write("/usr/lib/systemd/system-preset/99-default-disable.preset", "disable *\n")
    host.agent("install")
    host.sh("systemctl preset-all")
    assert host.unit() == "active (running) enabled"


def test_a_clone_keeps_the_trust_and_the_configuration_and_nothing_of_its_builder(debian, tmp_path, serve):
    repository = packages.Repository(tmp_path, packages.ours("deb"))
    repository.copy("east")
    source = f"--repo {serve(debian, tmp_path).url}/{{region}} --trust {debian.put(repository.root)}"
    add_rails(debian).agent(f"install {source} --region east --config /in/good.toml")
    debian.sh(f"""
        systemctl stop {UNIT}; for n in 1 2; do ip link set eth$n mtu 2000; done
        rm /etc/machine-id; echo 0123456789abcdef0123456789abcdef >/etc/machine-id
    """)
    assert debian.agent("history --json").json["entries"] == []
    debian.sh(f"systemctl start {UNIT}")
    assert mtu(debian) == 4200
    assert "install" not in [entry["what"] for entry in debian.agent("history --json").json["entries"]]
    assert "--region" in debian.agent("versions", 2).err
    debian.agent("versions --region east")
    debian.agent("uninstall --restore")
    assert mtu(debian) == 2000


@pytest.mark.parametrize("addresses", ["the same", "other"])
def test_a_clone_with_the_same_id_and_other_cabling_spares_its_management(debian, addresses):
    add_rails(debian).agent("install --config /in/good.toml")
    debian.sh(f"""
        systemctl stop {UNIT}; sed -i 's/"boot_id": "[^"]*"/"boot_id": "the builder"/' {STATE}/engine.json
        for n in 1 2; do ip link set eth$n mtu 1500; done; ip route del default
    """)
    if addresses == "other":
        # DHCP has yet to answer, so only the hardware can tell.
        debian.sh(f"for n in 0 1 2; do ip link set eth$n address 02:00:00:00:00:0$n; done; systemctl start {UNIT}")
        assert mtu(debian, "eth1") == 1500
    debian.sh(f"ip route add default via 10.1.0.1; systemctl restart {UNIT}; rdma-agent apply || true")
    assert (mtu(debian, "eth1"), mtu(debian, "eth2")) == (1500, 4200)


def test_paths_that_dpkg_is_told_to_exclude_stay_out(debian):
    debian.write("/etc/dpkg/dpkg.cfg.d/small", "path-exclude=/usr/share/man/*\npath-exclude=/usr/share/fish/*\n")
    debian.agent("install")
    assert debian.sh("find /usr/share/man /usr/share/fish -name 'rdma-agent*' || true") == ""
    assert debian.agent("install --json").json["changed"] is False


def test_piuparts_passes_the_deb(tmp_path, cleanup):
    root = tmp_path / "root"
    local("cp", "-a", IMAGES / "debian11", root)
    local(
        "sh",
        "-c",
        f"rm -rf {root}/etc/apt/sources.list*; touch {root}/etc/apt/sources.list",
    )
    options = (
        "--existing-chroot",
        root,
        "--keep-sources-list",
        "--no-eatmydata",
        "--tmpdir",
        tmp_path,
        "-d",
        "bullseye",
    )
    said = local(
        "unshare", "--mount", "--net", "--pid", "--fork", "--mount-proc", "piuparts", *options, packages.ours("deb")
    ).text
    assert "PASS: All tests." in said
