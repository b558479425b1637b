"""Runs the commands of docs/runbooks.md as they are written, but for the mirror's address."""

import csv
import os
import re

import pytest

from lab import BINARY, CHECKOUT, VERSION, VERSION_LISTED, manual, packages
from lab.changes import add_rails, mtu
from lab.host import local
from lab.ssh import Ssh

# It stands in for the next release's binary.
NEXT_RELEASE = """#!/bin/sh
[ "$1" != package ] || set -- "$@" --set-version 2.3.0
[ "$2" != audit ] || set -- "$@" -F {}
exec {} "$@"
"""
VARIABLES = f"[all:vars]\nansible_user=root\nrdma_agent_trial=1s\nrdma_agent_installer={BINARY}\n"


def script(heading):
    blocks = "".join(manual.commands("runbooks.md", heading))
    return re.sub(r"^(.*?) +# exits 1$", r"code=0; \1 || code=$?; test $code = 1", blocks, flags=re.MULTILINE)


@pytest.mark.usefixtures("full")
def test_a_release_is_shipped_and_taken_back_and_the_keys_are_replaced(prepare, serve, tmp_path):
    repository, ssh = packages.Repository(tmp_path, packages.ours("deb")), Ssh(tmp_path)
    repository.do("release", "stable", VERSION)
    mirror = serve(None, repository.dir)
    hosts = [ssh.add(name, prepare().start()) for name in ("gpu1", "gpu2")]
    for host, flags in zip(hosts, ("", "--channel stable --follow"), strict=True):
        host.agent(f"install {repository.flags(serve(host, repository.dir))} {flags}")
    (tmp_path / "site").symlink_to(repository.dir)
    (tmp_path / "packaging").symlink_to(CHECKOUT / "packaging")
    (tmp_path / "inventory").write_text("gpu1\ngpu2\n" + VARIABLES)
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/rdma-agent").write_text(NEXT_RELEASE.format(ssh.config, BINARY))
    (tmp_path / "bin/rdma-agent").chmod(0o755)
    environment = os.environ | {"PATH": f"{tmp_path}/bin:{os.environ['PATH']}", "ANSIBLE_SSH_ARGS": f"-F {ssh.config}"}

    def follow(heading):
        commands = script(heading).replace("http://admin:8000", mirror.url)
        local("bash", "-ec", commands, cwd=tmp_path, env=environment | {"ANSIBLE_PIPELINING": "1"}, input="")
        return [host.version() for host in hosts]

    assert follow("Ship a release") == ["2.3.0-1"] * 2
    assert follow("A bad release is out") == [VERSION_LISTED] * 2
    follow("A key has leaked")
    assert [row["root_version"] for row in csv.DictReader((tmp_path / "audit.csv").open())] == ["2", "2"]


def test_an_image_is_built_and_its_clone_gets_a_new_nic(prepare):
    host = prepare().start(systemd=False, on_disk=True)
    host.write("/in/cluster.toml", "link.mtu = 4200\nrouting.gateway = 'first-host'\n")
    host.sh("cd /in\n" + script("Build a golden image"))
    add_rails(host.reboot()).sh("ip -n switch addr add 10.1.0.12/24 dev peer1")
    host.sh(script("Replace a NIC or move a host"))
    assert mtu(host) == 4200
