"""Test hosts, and what tests put on them."""

import os
import tomllib
from pathlib import Path

HERE = Path(__file__).parent
CHECKOUT = HERE.parent.parent
IMAGES = Path(os.environ.get("RDMA_AGENT_LAB", "/var/cache/rdma-agent-lab"))
BINARY = Path(os.environ.get("RDMA_AGENT_BINARY", CHECKOUT / "target/release/rdma-agent")).resolve()
DATA = Path(os.environ.get("RDMA_AGENT_DATA", CHECKOUT.parent / "shared/data"))

# This tree's version, two later ones for tests that upgrade, and each as a package manager lists it.
VERSION = tomllib.loads((CHECKOUT / "Cargo.toml").read_text())["package"]["version"]
_series, _patch = VERSION.rsplit(".", 1)
NEWER, NEWEST = f"{_series}.{int(_patch) + 1}", f"{_series}.{int(_patch) + 2}"
VERSION_LISTED, NEWER_LISTED, NEWEST_LISTED = f"{VERSION}-1", f"{NEWER}-1", f"{NEWEST}-1"

UNIT = "rdma_agent.service"
LEGACY_UNIT = "rdma-agent.service"
SYSOP = "/etc/sysop/rdma_service"
CHECKER = f"{SYSOP}/agent_tobhpc/rdma-agent-check"
CONFIG = "/etc/rdma-agent/config.toml"
STATE = "/var/lib/rdma-agent"
