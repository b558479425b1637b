"""Signed rpms, with real dnf and rpm's own policy. They run under --full."""

import pytest

from lab import NEWER, NEWER_LISTED, VERSION, VERSION_LISTED, manual, packages


@pytest.mark.usefixtures("full")
def test_an_operator_signs_the_rpm_for_dnf_and_for_rpms_own_policy(prepare):
    host = prepare("dnf").start()
    sign, import_key = manual.commands("install.md", "Sign the rpm")
    publish, install = manual.commands("repository.md", "Publish for dnf")
    install = install.replace("https://mirror.example", "file:///work")

    def run(script, code=0):
        return host.run(f"set -e; export HOME=/root PATH=$PATH:/in; cd /work\n{script}", code)

    def release(version):
        run(f"rm -f dist/*; cp {host.put(packages.ours('rpm', version))} dist/\n{sign}")
        run(f"rdma-agent repo add site --keys keys dist/*.rpm\n{publish}")

    host.sh("mkdir -p /work/dist /etc/yum.repos.d /etc/dnf/vars; echo '%_pkgverify_level all' >>/etc/rpm/macros")
    host.sh("echo 9 >/etc/dnf/vars/releasever")
    refusal = host.agent("install", 4).err
    assert "rpmsign --addsign" in refusal and "rpmsign --addsign" in sign and host.version() is None
    assert "rpm --import" in refusal and "rpm --import" in import_key

    run(f"{manual.MAKE_KEY}; gpg --armor --export >rdma-agent.asc")
    run(f"rdma-agent repo init site --keys keys; rdma-agent repo add site --keys keys {host.put(packages.ours('rpm'))}")
    run(publish)
    assert "not signed" in run(install, 1).text and host.version() is None

    run("rm -r site keys public; dnf clean all; rdma-agent repo init site --keys keys")
    release(VERSION)
    run(import_key + install)
    host.assert_runs(VERSION_LISTED)
    release(NEWER)
    run("dnf -y --refresh upgrade rdma-agent")
    host.assert_runs(NEWER_LISTED)
    assert host.agent("status --json").json["rollback_to"] is None
    assert "dnf downgrade rdma-agent" in host.agent("rollback", 1).err
    run("dnf -y downgrade rdma-agent")
    host.assert_runs(VERSION_LISTED)

    upgrade = host.agent("upgrade --repo /work/site --trust /work/site/metadata/1.root.json --settle 1s")
    status = host.agent("status --json").json
    assert "only dnf can go back" in upgrade.err
    assert status["rollback_to"] is None and "dnf downgrade" in status["problems"][0]
    assert "not signed" in host.agent("rollback", 1).err
    host.assert_runs(NEWER_LISTED)
    run(f"dnf -y downgrade rdma-agent-{VERSION_LISTED}; dnf -y remove rdma-agent")
    assert host.version() is None and not host.exists("/etc/sysop") and host.unit() == "inactive (dead)"
    host.agent("uninstall --purge")
    assert not host.exists("/var/lib/rdma-agent")
