"""Ansible inventories, judged by `ansible-inventory`."""

import json

import pytest

from lab import CHECKOUT
from lab.host import agent, local

INI = """lone.example.org
[gpu] # all racks
rack[a:b]-[08:12:2]:2222 ansible_user='the admin'
; gpu98
gpu[9:10] ansible_host=10.0.0.9 # spare
[fd00::7]:22
fd00::8

[hosts]
gpu10
[site:children]
gpu
[site:vars]
ntp=time.example.org
"""
YAML = """# site
all:
  vars: {ntp: time.example.org}
  hosts:
    lone.example.org:
  children:
    gpu:
      hosts: &racks
        rack[a:b]-[08:12:2]: {ansible_user: admin}
        "gpu9:2222":
      vars:
        hosts: {not-a-host: 1}
    spare:
      hosts:
        <<: *racks
        gpu10:
"""


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("hosts.ini", INI),
        ("hosts.yml", YAML),
        ("sample.ini", (CHECKOUT / "tests/data/samples/hosts/inventory.ini").read_text()),
    ],
    ids=["ini", "yaml", "sample"],
)
def test_an_inventory_has_the_hosts_that_ansible_finds(tmp_path, name, text):
    (tmp_path / name).write_text(text)
    listed = local("ansible-inventory", "-i", tmp_path / name, "--list", input="").out
    theirs = {host for group in json.loads(listed).values() for host in group.get("hosts", [])}
    (tmp_path / "listed.json").write_text(listed)
    assert len(theirs) >= 3
    for file in (name, "listed.json"):
        report = agent(
            "fleet", "report", "--target", "2.0.0", "--hosts-file", tmp_path / file, "--json", input="", code=3
        )
        assert sorted(host["host"] for host in report.json["hosts"]) == sorted(theirs)
