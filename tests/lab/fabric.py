"""ibsim and opensm inside a test host, which run the real infiniband-diags against a simulated fabric."""

import re

from lab.host import eventually


def guid(number):
    return f"{number:016x}"


def describe(switches, hosts, cables):
    """ibnetdiscover's format. Nodes are {GUID: description}, and a cable is two (GUID, port) ends."""
    peers, text = dict(cables) | {far: near for near, far in cables}, ""

    def name(node):
        return f'"{"S" if node in switches else "H"}-{guid(node)}"'

    for node, description in (switches | hosts).items():
        kind = "switchguid={:#x}\nSwitch 8" if node in switches else "caguid={:#x}\nCa 2"
        text += f'\n{kind.format(node)} {name(node)} # "{description}"\n'
        for (near, port), (far, far_port) in sorted(peers.items()):
            text += f"[{port}] {name(far)}[{far_port}]\n" if near == node else ""
    return text


class Fabric:
    def __init__(self, host, topology, manager):
        self.host = host
        self.library = host.sh("ls /usr/lib/*/umad2sim/libumad2sim.so")
        host.write("/fabric", topology)
        host.sh("mkfifo /console; systemd-run -q sh -c 'exec ibsim -s /fabric <>/console'")
        eventually(lambda: host.succeeds("grep -q sim:ctl /proc/net/unix"))
        host.sh(f"systemd-run -q --unit opensm-sim {self.on(manager)} opensm -s 1 -e -d 2 -f /tmp/opensm.log")
        eventually(lambda: host.succeeds("grep -q 'SUBNET UP' /tmp/opensm.log"), 120)

    def on(self, node):
        return f"env LD_PRELOAD={self.library} SIM_HOST=H-{guid(node)}"

    def run(self, node, command, code=0):
        return self.host.run(f"cd /tmp; {self.on(node)} {command}", code)

    def physical_state(self, node, pause):
        answer = self.run(node, f"smpquery portinfo {pause['switch_lid']} {pause['switch_port']}").out
        return re.search(r"PhysLinkState:\.*(\w+)", answer)[1]

    def retrain(self, pause):
        """ibsim leaves an enabled port polling until its cable is put in again."""
        port = f'"S-{pause["switch_guid"][2:]}"[{pause["switch_port"]}]'
        self.host.sh(f"printf '%s\\n' 'Unlink {port}' 'ReLink {port}' >/console")
