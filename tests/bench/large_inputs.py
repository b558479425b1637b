"""Inputs at and beyond the limits in docs/reference.md, each with its command and its exit code."""

import json
from collections.abc import Iterator

from lab import replies

REPORT = "fleet report --target 2.0.0 --json"
HOSTS = "fleet audit --dry-run --hosts-file"
CEPH, LNET = "storage ceph check --sysroot .", "storage lnet check --sysroot ."
FAILED = "clush: {}: exited with exit code 255\n"


def numbered(line: str, count: int) -> str:
    return "".join(line.replace("N", str(number)) for number in range(count))


def all_inputs() -> Iterator[tuple[str, str, str | bytes, int]]:
    yield "clush: a million hosts, 1,000 times", REPORT, FAILED.format("gpu[1-1000000]") * 1000, 3
    yield "clush: overlapping millions", REPORT, numbered(FAILED.format("gpu[N-999999]"), 1000), 2
    yield "clush: a million long names", REPORT, FAILED.format("g" * 240 + "[1-1000000]"), 2
    yield "clush: a million names of 25 bytes", REPORT, FAILED.format("g" * 18 + "[1000000-1999999]"), 3
    yield "clush: a range over the limit", REPORT, replies.fleet(1) + FAILED.format("gpu[1-2000000]"), 2
    yield "Hosts: a row of 60 MiB", HOSTS, "host,note\ngpu1" + "," * (60 << 20), 2
    yield "Hosts: a header of 60 MiB", HOSTS, "host" + ",a" * (30 << 20) + "\ngpu1\n", 2
    yield "Hosts: 60 MiB that is no text", HOSTS, b"\xff\r" * (30 << 20), 2
    yield "Hosts: a table of a million", HOSTS, "id,host\n" + numbered("N,gpuN\n", 1_000_000), 0
    yield "Hosts: YAML with 100,000", HOSTS, "all:\n hosts:\n" + numbered("  gpuN: {a: 1}\n", 100_000), 0
    yield "Hosts: YAML at its limit", HOSTS, "{" + numbered("a: N,", 249_000) + "}", 2
    host = {"host": "gpuN", "verdict": "current", "facts": {f"fact{number}": "x" * 30 for number in range(12)}}
    audit = '{"hosts": [' + numbered(json.dumps(host) + ",", 400_000)[:-1] + "]}"
    yield "A saved audit of 400,000 hosts", f"{REPORT} -w gpu1 --diff", audit, 3
    attributes = numbered(' aN=""', 100_000)
    yield "A template with 100,000 attributes", "topo --sysroot . --template", f"<system{attributes}/>", 2
    yield "ceph.conf: 19,000 OSDs", CEPH, numbered("[osd.N]\nms_async_rdma_device_name=dN\n", 19_000), 1
    yield "ceph.conf: 500,000 bad lines", CEPH, "x\n" * 500_000, 1
    yield "ceph config dump: 16 MB", CEPH, numbered("osd.N advanced osd_memory_target 4294967296\n", 330_000), 1
    yield "modprobe: 100,000 parameters", LNET, "options ko2iblnd" + numbered(" pN=1", 100_000), 0
    yield "modprobe: 30,000 bad lines", LNET, numbered("options lnet networks = N\n", 30_000), 1
    peers = numbered("    - primary nid: N@o2ib\n      peer ni:\n        - nid: N@o2ib\n", 200_000)
    yield "lnetctl export: 200,000 peers", LNET, "net:\n    - net type: tcp\npeer:\n" + peers, 0
