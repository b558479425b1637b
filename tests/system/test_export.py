"""`repo export`, and real apt on what the manual's commands make of it. test_rpm_signatures.py has dnf."""

import os

from lab import BINARY, NEWER, NEWER_LISTED, VERSION_LISTED, manual, packages
from lab.host import agent, local


def test_export_writes_only_verified_packages_that_are_not_withdrawn(tmp_path):
    old, *kept = [packages.vendor(*which) for which in (("deb", "1.1.10"), ("deb", "1.1.11"), ("rpm", "1.1.11"))]
    repository, out = packages.Repository(tmp_path, old, *kept), tmp_path / "out"

    def export(*flags, code=0):
        return agent("repo", "export", "repo", "--out", out, "--json", *flags, code=code, cwd=tmp_path).json

    assert len(export("--dry-run")["written"]) == 3 and not out.exists()
    other = packages.Repository(tmp_path / "other")
    assert export("--trust", other.root, code=6) and not out.exists()
    stored = next((repository.dir / "targets").glob("*.rpm"))
    stored.write_bytes(stored.read_bytes()[:-1] + b"?")
    assert "SHA-256" in export(code=6)["error"]["message"] and not out.exists()
    stored.write_bytes(kept[1].read_bytes())

    assert export("--trust", repository.root)["changed"] and not export()["changed"]
    (out / "Packages").write_text("someone else's")
    repository.do("yank", "1.1.10")
    assert export()["removed"] == [old.name]
    expected = {file.name: file.read_bytes() for file in kept} | {"Packages": b"someone else's"}
    assert {file.name: file.read_bytes() for file in out.iterdir()} == expected

    (repository.dir / "metadata/timestamp.json").write_text("{}")
    export(code=6)
    assert "not a repository" in agent("repo", "export", out, "--out", out, code=2).err


def test_apt_installs_upgrades_and_removes_us_with_signature_checks(debian, serve, tmp_path, cleanup):
    work = tmp_path / "work"
    (work / "gpg").mkdir(parents=True, mode=0o700)
    environment = {"GNUPGHOME": str(work / "gpg"), "PATH": f"{BINARY.parent}:{os.environ['PATH']}"}
    cleanup.callback(local, "gpgconf", "--kill", "gpg-agent", env=environment)
    publish, install = manual.commands("repository.md", "Publish for apt")

    def on_the_publisher(script):
        local("bash", "-ec", script, cwd=work, env=environment)

    def release(package):
        on_the_publisher(f"rdma-agent repo add site --keys keys {package}\n{publish}")

    on_the_publisher(f"{manual.MAKE_KEY}; rdma-agent repo init site --keys keys")
    release(packages.ours("deb"))
    debian.put(work / "rdma-agent.asc")
    debian.sh("rm -f /etc/apt/sources.list /etc/apt/sources.list.d/* /etc/apt/apt.conf.d/*prox*")
    install = "set -e; cd /in\n" + install.replace("https://mirror.example", serve(debian, work).url)

    signed = (work / "public/InRelease").read_text()
    (work / "public/InRelease").write_text(signed.replace("Date:", "Label: changed\nDate:"))
    assert "BADSIG" in debian.run(install, 100).text
    (work / "public/InRelease").write_text(signed)
    debian.sh("rm -r /var/lib/apt/lists/partial")
    debian.run(install)
    debian.assert_runs(VERSION_LISTED)

    release(packages.ours("deb", NEWER))
    debian.sh("apt-get update; apt-get upgrade -y")
    debian.assert_runs(NEWER_LISTED)
    status = debian.agent("status --json").json
    assert (status["version"], status["healthy"], status["rollback_to"]) == (NEWER_LISTED, True, None)
    assert "another tool installed this version" in debian.agent("status").out
    assert "apt-get install rdma-agent=VERSION" in debian.agent("rollback", 1).err
    debian.sh(f"apt-get install -y --allow-downgrades rdma-agent={VERSION_LISTED}")
    debian.assert_runs(VERSION_LISTED)

    debian.sh("apt-get purge -y rdma-agent")
    assert debian.unit() == "inactive (dead)" and not debian.agent("status --json", 1).json["installed"]
    assert debian.sh("find /etc /var/lib /var/log /run -maxdepth 1 -name 'rdma*' -o -name sysop") == ""
