"""What `clush` would collect from a large fleet."""

import random

from lab import VERSION_LISTED

REPLY = (
    "gpu{number:06}: @rdma-agent-probe/1|nonce=|host=gpu{number:06}|{agent}|root=1|accelerators=8|adapters=8"
    "|kind=ecs.hpcpni3l with 0x2330|nics=8|fact.driver=24.10-1.1.4|fact.firmware={firmware}|fact.mtu={mtu}"
    "|fact.qos.pfc=3|fact.qos.traffic_class=106|fact.congestion.algorithm=dcqcn|end\n"
)
AGENTS = {
    f"state=installed|version={VERSION_LISTED}|ours=1|service=active|check=0|said=ok": 70,
    "state=installed|version=1.1.11-0|service=active|check=0|said=ok": 18,
    "state=installed|version=1.0.2-0|service=inactive|check=127": 6,
    f"state=installed|version={VERSION_LISTED}|ours=1|service=active|check=1|said=eth3 link.mtu is 1500, not 4200": 2,
    "state=|version=": 3,
}


def fleet(size):
    """Racks of 16 share a version; a few hosts are unreachable or odd."""
    dice, lines = random.Random(1), []
    for number in range(size):
        if number % 16 == 0:
            (agent,) = dice.choices(list(AGENTS), list(AGENTS.values()))
        firmware, mtu = "28.36.1010" if number % 997 == 5 else "28.39.1002", 1500 if number % 1999 == 7 else 4200
        lines.append(REPLY.format(number=number, agent=agent, firmware=firmware, mtu=mtu))
        if number % 500 == 499:
            lines[-1] = f"gpu{number:06}: ssh: connect to host gpu{number:06} port 22: Connection refused\n"
    return "".join(lines)
