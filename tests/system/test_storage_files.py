"""Ceph's and LNet's files as users have them, judged by `ceph-conf` and `modprobe -c`."""

import random
import re

import pytest

from lab import CHECKOUT, IMAGES, sysfs
from lab.host import local

SAMPLES = CHECKOUT / "tests/data/samples/storage"
TYPE, DEVICE = "ms_cluster_type", "ms_async_rdma_device_name"


@pytest.fixture
def tree(tmp_path):
    tree = sysfs.Tree(tmp_path / "root")
    tree.rdma(tree.pci(None, "0000:01:00.0", sysfs.NIC), "mlx5_0", "ib0", link_layer="InfiniBand")
    tree.files("/sys/class/net/ib0", {"type": 32, "flags": "0x1003", "operstate": "up", "carrier": 1})
    return tree


@pytest.fixture
def dice(request):
    return random.Random(request.config.getoption("--seed"))


@pytest.fixture
def rounds(request):
    return 500 if request.config.getoption("--full") else 40


def check(tree, kind, *file):
    """The exit code, the findings by id, and the corrected lines."""
    result = tree.agent("storage", kind, "check", *file, "--json", code=None)
    return result.code, {finding["id"]: finding for finding in result.json["findings"]}, result.json["suggested"]


def faults(findings):
    return {name: found["status"] for name, found in findings.items() if found["status"] in ("warn", "fail")}


def saved(tree, text):
    tree.write("/file", text.encode())
    return tree.path("/file")


@pytest.mark.parametrize(
    ("name", "code", "fault", "words", "line"),
    [
        ("ceph-good.conf", 3, None, "async+rdma", None),
        ("ceph-minimal.conf", 3, None, "ceph config dump", None),
        ("ceph-no-device-name.conf", 3, None, "mlx5_0:1 is ACTIVE", None),
        ("ceph-slash-comments.conf", 1, "ceph-syntax", "line 3: `//` starts no comment", "# replication only"),
        ("ceph-unknown-key.conf", 3, "ceph-syntax", "Ceph has no ms_async_rdma_cluster_device_name", None),
        ("ceph-config-dump.txt", 1, "ceph-device", "no RDMA device mlx5_7", f"ceph config set osd {DEVICE} mlx5_0"),
        ("ceph-cm-without-iwarp.conf", 1, "ceph-transport", "without iWARP", "ms_async_rdma_cm = false"),
        ("ceph-receive-buffers.conf", 1, "ceph-transport", "1024 buffers", "ms_async_rdma_receive_buffers = 65536"),
        (
            "lnet-unknown-parameter.conf",
            3,
            "lnet-load",
            "no parameter lnet_peer_discovery_support",
            'options lnet lnet_peer_discovery_support=1 networks="o2ib(ib0)"',
        ),
        ("lnet-good.conf", 3, None, "o2ib0 uses RDMA", None),
        ("lnet-spaces.conf", 1, "lnet-load", "gets networks without a value", 'options lnet networks="o2ib0(ib0)"'),
        (
            "lnet-inline-comment.conf",
            1,
            "lnet-load",
            "gets credits without a value",
            "options ko2iblnd credits=1024 peer_credits=32",
        ),
        ("lnet.yaml", 1, "lnet-credits", "2 peers", "              credits: 1024"),
    ],
)
def test_each_sample_gets_its_answer(tree, name, code, fault, words, line):
    found_code, findings, suggested = check(tree, name[:4], SAMPLES / name)
    assert found_code == code and words in str(findings)
    assert faults(findings).get(fault) == (fault and ("fail" if code == 1 else "warn"))
    assert fault or not faults(findings)
    assert line in suggested if line else suggested == []


def test_the_corrected_yaml_passes(tree):
    suggested = check(tree, "lnet", SAMPLES / "lnet.yaml")[2]
    _, findings, again = check(tree, "lnet", saved(tree, "\n".join(suggested)))
    assert (faults(findings), again, findings["lnet-credits"]["status"]) == ({}, [], "pass")


SHOWN = """[root@oss1 ~]# lnetctl export
net:
    - net type: lo
      local NI(s):
        - nid: 0@lo
          tunables:
              credits: 0
    - net type: o2ib1
      local NI(s):
        - nid: 10.40.0.2@o2ib1
          status: up
          interfaces:
              0: ib0
          tunables:
              peer_credits: 32
              credits: 256
              peercredits_hiw: 16
              map_on_demand: 1
          lnd tunables:
          CPT: "[0,1]"
peer:
    - primary nid: 10.40.0.3@o2ib1
"""


def test_what_lnetctl_prints_is_read(tree):
    for old, new, expected in [
        ("", "", {}),
        ("status: up", "status: down", {"lnet-address": "fail"}),
        ("0: ib0", "0: ib7", {"lnet-address": "fail"}),
        ("type: o2ib1", "type: tcp1", {"lnet-transport": "fail"}),
        ("hiw: 16", "hiw: 64", {"lnet-clamped": "warn"}),
        ("              0: ib0", "\t0: ib0", {"lnet-yaml": "fail"}),
    ]:
        assert faults(check(tree, "lnet", saved(tree, SHOWN.replace(old, new)))[1]) == expected, new
    brief = SHOWN.split("          tunables:\n              peer_credits")[0]
    assert check(tree, "lnet", saved(tree, brief))[1]["lnet-credits"]["status"] == "unknown"


def test_the_hosts_own_lnet_files_are_read_together(tree):
    tree.write("/etc/modprobe.d/lustre.conf", "options lnet networks=o2ib(ib0)\noptions ko2iblnd peer_credits=128")
    tree.write("/etc/lnet.conf", "# net:\n#     - net type: o2ib1")
    assert faults(check(tree, "lnet")[1]) == {"lnet-credits": "fail"}
    tree.write("/etc/lnet.conf", "net:\n- net type: o2ib\n  interfaces: {0: ib0}\n  tunables: {credits: 1024}")
    _, findings, _ = check(tree, "lnet")
    assert faults(findings) == {} and "credits=1024 and peer_credits=128" in str(findings)
    tree.write("/lib/systemd/system/lnet.service", "[Service]\nExecStart=/usr/sbin/lnetctl lnet configure")
    tree.link("/etc/systemd/system/multi-user.target.wants/lnet.service", "/lib/systemd/system/lnet.service")
    assert faults(check(tree, "lnet")[1]) == {"lnet-service": "warn"}
    tree.write("/etc/systemd/system/lnet.service.d/all.conf", "ExecStart=\nExecStart=lnetctl lnet configure --all")
    assert faults(check(tree, "lnet")[1]) == {}


def mostly(dice, *usual, slips):
    """One of the usual forms, and now and then a slip."""
    return dice.choice(slips if dice.random() < 0.05 else usual)


def ceph_setting(dice):
    key = dice.choice([TYPE, DEVICE, "osd_memory_target"])
    value = dice.choice(["async+rdma", "async+posix"]) if key == TYPE else f"dev{dice.randrange(100)}"
    spellings = [
        key.replace("_", "-"),
        key.upper(),
        key.replace("_", "__", 1),
        f"// {key}",
        f"{key}[0]",
        "\u00a0" + key,
    ]
    key = mostly(dice, key, key.replace("_", " "), key.replace("_", " \t", 1), slips=spellings)
    split = f"{value[:2]}\\\n{value[2:]}"
    slips = [f"“{value}”", f'"{value}', f"'{value}' x", f'"{value}#"', f'"{split}"', "", f"{value}\\#", f"{value}\\"]
    value = mostly(dice, value, f'"{value}"', f"'{value}'", split, f"\\\n  {value}", slips=slips)
    equals = mostly(dice, "=", " = ", "\t=  ", slips=[": ", " ", "=="])
    return dice.choice(["", "\t"]) + key + equals + value + dice.choice(["", " ", " # naïve", ";x = y", " # \\"])


def ceph_file(dice):
    lines = [mostly(dice, "", "# ours", "  ; ours", slips=["Our cluster", " ", f"{TYPE} = async+rdma", "\ufeff"])]
    for _ in range(dice.randint(1, 3)):
        slips = ["[Global]", "[OSD]", "[ osd ]", " [osd]", "[osd0]", "[osd] x", "[osd", "[]"]
        lines.append(mostly(dice, "[global]", "[global] # all", "[osd]", "[osd.0]", "[mon]", slips=slips))
        for _ in range(dice.randint(1, 3)):
            lines.append(ceph_setting(dice))
            lines.append(mostly(dice, "", "  ", "#x", slips=["// x", "see above", "= 1"]))
    text = "\n".join(lines).rstrip(" \n") + mostly(dice, "\n", "\n\n", slips=["", "\n ", "\n#"])
    return text.replace("\n", dice.choice(["\n", "\n", "\r\n", "\r"]))


def ceph_reads(file):
    """The settings of osd.0, or None if Ceph refuses the file."""
    result = local(IMAGES / "ceph/ceph-conf", "-c", file, "-n", "osd.0", "--show-config", code=None)
    if result.code != 0:
        assert "parse error" in result.err or "char_encoding" in result.err, result.err
        return None
    return dict(line.split(" = ", 1) for line in result.out.splitlines() if line.startswith("ms_"))


def test_generated_ceph_files_agree_with_ceph(tree, dice, rounds):
    verdicts = set()
    for _ in range(rounds):
        text = ceph_file(dice)
        _, findings, suggested = check(tree, "ceph", saved(tree, text))
        theirs = ceph_reads(tree.path("/file"))
        verdicts.add(theirs is None)
        assert ("refuses the whole file" in str(findings["ceph-syntax"])) == (theirs is None), repr(text)
        if theirs is None:
            assert findings["ceph-transport"]["status"] == "fail"
            continue
        transport = theirs[TYPE] or theirs["ms_type"]
        uses = f"the cluster network uses {transport}"
        own_sections = "only the OSDs with ms_ settings in a section of their own were checked"
        assert findings["ceph-transport"]["evidence"] in ([uses], [uses, own_sections]), repr(text)
        device = f"this host has no RDMA device {theirs[DEVICE]}" if theirs[DEVICE] else "mlx5_0:1 is ACTIVE"
        assert findings["ceph-device"]["evidence"][0] == device, repr(text)
        corrected = ceph_reads(saved(tree, "\n".join([text, "", *suggested, ""])))
        assert "async+rdma" in corrected[TYPE] and corrected[DEVICE] in ("", "mlx5_0"), repr(text)
    assert verdicts == {True, False}


def modprobe_line(dice, module, values):
    words = [
        mostly(dice, "options", " options", slips=["OPTIONS", "option", ""]),
        mostly(dice, module, slips=[module.upper()]),
    ]
    for name, value in values.items():
        name = mostly(dice, name, name.replace("_", "-"), slips=[name.upper()])
        value = mostly(dice, value, f'"{value}"', slips=[f"'{value}'", f"“{value}”"])
        words.append(name + mostly(dice, "=", slips=[" = ", "= ", " ="]) + value)
    line = words[0] + " " + words[1]
    for word in words[2:]:
        line += mostly(dice, " ", "\t", " \\\n  ", slips=[" \\ \n", " \\\r\n"]) + word
    comments = [" # more credits", " # was credits=2048", " # for the routers", " # two networks"]
    before = mostly(dice, "", "# storage\n", "options ko2iblnd-opa credits=1\n", slips=["# storage \\\n", "\ufeff"])
    # Without `options`, a line after a continued comment is simply part of that comment.
    if before.endswith("\\\n") and words[0].strip().lower() != "options":
        before = ""
    return before + line + mostly(dice, "", " ", "\r", slips=comments) + "\n"


def kernel_gets(file):
    """Each module's words, split as lib/cmdline.c splits them."""
    words = {"lnet": [], "ko2iblnd": []}
    for module, rest in re.findall(r"^options (lnet|ko2iblnd) (.*)", local("modprobe", "-C", file, "-c").out, re.M):
        for word in re.findall(r'(?:"[^"]*"|[^\s"])+', rest):
            name, _, value = word.partition("=")
            words[module].append((name.replace("-", "_"), value.removeprefix('"').removesuffix('"')))
    return {module: sorted(found) for module, found in words.items()}


def test_generated_modprobe_files_agree_with_modprobe(tree, dice, rounds):
    verdicts = set()
    for _ in range(rounds):
        numbers = {"credits": dice.choice(["512", "0x400", "02000"]), "peer_credits": dice.choice(["16", "32"])}
        meant = {"lnet": {"networks": "o2ib0(ib0)"}, "ko2iblnd": numbers}
        words = {module: sorted(values.items()) for module, values in meant.items()}
        text = "".join(modprobe_line(dice, module, values) for module, values in meant.items())
        _, findings, suggested = check(tree, "lnet", saved(tree, text))
        theirs = kernel_gets(tree.path("/file"))
        known = {module: [word for word in theirs[module] if word[0] in meant[module]] for module in meant}
        verdict = "pass" if theirs == words else "warn" if known == words else "fail"
        verdicts.add(verdict)
        assert findings["lnet-load"]["status"] == verdict, repr(text)
        corrected = kernel_gets(saved(tree, "\n".join([*suggested, ""])))
        for module in meant:
            assert corrected[module] == ([] if theirs[module] == words[module] else words[module]), repr(text)
    assert {"pass", "fail"} <= verdicts
