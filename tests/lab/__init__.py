"""Test hosts, and what tests put on them."""

import os
from pathlib import Path

HERE = Path(__file__).parent
CHECKOUT = HERE.parent.parent
IMAGES = Path(os.environ.get("RDMA_AGENT_LAB", "/var/cache/rdma-agent-lab"))
BINARY = Path(os.environ.get("RDMA_AGENT_BINARY", CHECKOUT / "target/release/rdma-agent")).resolve()
DATA = Path(os.environ.get("RDMA_AGENT_DATA", CHECKOUT.parent / "shared/data"))

UNIT = "rdma_agent.service"
LEGACY_UNIT = "rdma-agent.service"
SYSOP = "/etc/sysop/rdma_service"
CHECKER = f"{SYSOP}/agent_tobhpc/rdma-agent-check"
CONFIG = "/etc/rdma-agent/config.toml"
STATE = "/var/lib/rdma-agent"
