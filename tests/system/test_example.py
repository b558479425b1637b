"""Runs the commands of docs/example.md as they are written."""

import re

from lab import CHECKOUT, cluster

BOOTSTRAP = "gpu{n}:1:1 [0] NCCL INFO Bootstrap : Using eth0:192.168.0.1{n}<0>\n"
ERROR = (
    "gpu{n}:1:2 [0] transport/net_ib.cc:1295 NCCL WARN NET/IB : Got completion from peer 192.168.0.13<40315> "
    "with error 12, opcode 0, len 0, vendor err 129 (Send)\n"
)


def test_the_worked_example(prepare):
    admin, hosts = cluster.start(prepare)
    page = (CHECKOUT / "docs/example.md").read_text()
    said = ""
    for block in re.findall(r"```sh\n(.*?)```", page, re.DOTALL):
        if "job.log" in block:
            log = [BOOTSTRAP.format(n=n) for n in (1, 2, 3)] + [ERROR.format(n=n) for n in (1, 2)]
            admin.write("/root/job.log", "".join(log))
            admin.sh("ip -n switch link set gpu3-5 nomaster")
        script = re.sub(r"^(.*?) +# exits 1$", r"code=0; \1 || code=$?; test $code = 1", block, flags=re.MULTILINE)
        said = admin.sh(f"set -o pipefail; export HOME=/root; cd\n{script}")
    assert re.findall(r"```text\n(.*?)```", page, re.DOTALL)[-1] in said
    assert all(host.sh("cat /sys/class/net/eth8/mtu") == "9000" for host in hosts.values())
