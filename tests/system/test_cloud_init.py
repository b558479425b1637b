"""The user data of `repo first-boot`, run by real cloud-init."""

import time

import pytest

from lab import CHECKOUT, CONFIG, NEWER, NEWER_LISTED, STATE, VERSION, VERSION_LISTED, packages
from lab.host import agent, eventually
from lab.packages import ours

METADATA = "100.96.0.96"
NO_CLOUD = "datasource_list: [NoCloud]\nnetwork: {config: disabled}\nlocale: false\n"
MIRROR, DEAD = "http://127.0.0.1:8000/repo", "http://127.0.0.1:9/repo"
SCRIPT, RETRIES = f"{STATE}/first-boot.sh", "rdma-agent-first-boot.service"


@pytest.fixture
def repository(tmp_path):
    made = packages.Repository(tmp_path, ours("deb"))
    made.do("release", "stable", VERSION)
    return made


def user_data(repository, *flags, url=MIRROR):
    return agent("repo", "first-boot", repository.dir, "--url", DEAD, "--url", url, "--channel", "stable", *flags).out


def boot(prepare, data, **options):
    host = prepare("cloud-init")
    host.seed("/etc/cloud/cloud.cfg.d/90-lab.cfg", NO_CLOUD)
    host.seed("/var/lib/cloud/seed/nocloud/meta-data", "instance-id: one\ninstance-type: gpu.large\n")
    host.seed("/var/lib/cloud/seed/nocloud/user-data", data)
    host.start(wait=False, **options).sh("ip link set lo up")
    return host


def wait_for_log(host, words):
    eventually(lambda: words in host.run(f"journalctl -u {RETRIES}", None).out, 90)


def assert_finished(host, version=VERSION_LISTED):
    eventually(lambda: host.version() and not host.exists(SCRIPT), 120)
    host.assert_runs(version)
    eventually(lambda: not host.exists(f"/etc/systemd/system/{RETRIES}"))


def test_a_dead_mirror_a_region_a_redirect_and_hostile_text(prepare, repository, serve, tmp_path):
    name = """it's "$(touch pwned)": #1 & co"""
    (tmp_path / "a.toml").write_text("recipe = 'lossless'\n")
    repository.do("add", tmp_path / "a.toml", "--name", name)
    repository.copy("cn-beijing")
    url = "http://127.0.0.1:8000/{region}?sig=a'b`id`$HOME\\&c"
    data = user_data(repository, "--cloud", "volcengine", "--config", f"repo:{name}", "--follow", url=url)
    host = boot(prepare, data)
    host.sh(f"ip addr add {METADATA}/32 dev lo")
    serve(host, tmp_path, port=80, address=METADATA).special["region_id"] = lambda it: it.send(200, b"cn-beijing")
    behind = serve(host, tmp_path)
    serve(host, tmp_path, port=8000, special={"": lambda request: request.redirect(behind.url + request.path)})
    assert_finished(host)
    assert "status: done" in host.sh("cloud-init status --wait") and "lossless" in host.sh(f"cat {CONFIG}")
    assert all(path.endswith("?sig=a%27b`id`$HOME\\&c") for _, path, _ in behind.requests)
    assert not host.exists("/pwned") and host.unit("rdma-agent-update.timer") == "active (waiting) enabled"
    host.sh("cloud-init schema --config-file /var/lib/cloud/seed/nocloud/user-data")


def test_an_outage_lasts_over_a_reboot_and_then_the_repository_has_expired(prepare, repository, serve, tmp_path):
    host = boot(prepare, user_data(repository), on_disk=True)
    eventually(lambda: host.succeeds("grep -q 'finished at' /var/log/cloud-init-output.log"), 90)
    assert "tried in the background" in host.sh("cat /var/log/cloud-init-output.log")
    repository.do("refresh", "--expires", "1s")
    time.sleep(1)
    serve(host.reboot(wait=False), tmp_path, port=8000)
    wait_for_log(host, "has expired")
    assert host.version() is None
    repository.do("refresh")
    assert_finished(host)


def test_the_same_user_data_outlives_a_yank_and_a_rotation(prepare, repository, serve, tmp_path):
    data = user_data(repository, "--format", "sh")
    repository.do("add", ours("deb", NEWER))
    repository.do("release", "stable", NEWER, "--waves", "0.00001%")
    repository.do("yank", VERSION)
    repository.do("rotate")
    host = boot(prepare, data)
    serve(host, tmp_path, port=8000)
    assert_finished(host, NEWER_LISTED)


@pytest.mark.parametrize("image_has", ["2.1.0", "this tree"])
def test_a_golden_image_is_not_ready_until_it_is_upgraded(debian, released, repository, serve, tmp_path, image_has):
    repository.do("add", ours("deb", NEWER))
    repository.do("release", "stable", NEWER)
    debian.install_plainly(released.package("deb") if image_has == "2.1.0" else ours("deb"))
    (debian.shared / "user-data").write_text(user_data(repository, "--format", "sh"))
    mirror = serve(debian, tmp_path, port=8000, special={"x86_64": lambda it: it.send(200, b"#!/bin/sh\n>/pwned\n")})
    debian.sh("sh /in/user-data >/dev/null 2>&1 &")
    wait_for_log(debian, "has not given the installer with its hash")
    debian.write("/usr/bin/sinfo", "#!/bin/sh\necho none\n", "755")
    debian.write("/usr/bin/scontrol", '#!/bin/sh\necho "$@"\n', "755")
    assert "DRAIN" in debian.sh(f"sh {debian.put(CHECKOUT / 'packaging/slurm/health-check')}")
    assert debian.succeeds("rdma-agent check") == (image_has == "2.1.0") and not debian.exists("/pwned")
    mirror.special.clear()
    assert_finished(debian, NEWER_LISTED)


def test_user_data_that_could_not_work_is_refused(repository):
    first_boot = ("repo", "first-boot", repository.dir, "--url", MIRROR)
    assert "it has stable" in agent(*first_boot, "--channel", "beta", code=1).err
    assert "no configuration named" in agent(*first_boot, "--config", "repo:gpu", code=1).err
    assert "control character" in agent(*first_boot, "--proxy", "http://a\nruncmd: [reboot]", code=2).err
    assert "https://" in agent(*first_boot, "--url", "mirror.example/rdma", code=2).err
