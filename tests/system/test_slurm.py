"""The Slurm files in packaging/, with stand-ins and under --full with real Slurm."""

import pytest

from lab import (
    CHECKOUT,
    CONFIG,
)
from lab.host import eventually

PACKAGING = CHECKOUT / "packaging"


def test_slurmd_waits_for_readiness_and_the_health_check_drains_and_resumes(debian):
    """sinfo and scontrol are stand-ins that keep one drain reason."""
    debian.write(CONFIG, "[nics]\ninclude = ['eth1']\nexpect = 1\n")
    debian.agent("install")
    debian.write("/usr/bin/sinfo", "#!/bin/sh\ncat /reason\n", "755")
    debian.write("/usr/bin/scontrol", '#!/bin/sh\nreason=${4:-none}\necho "${reason#Reason=}" >/reason\n', "755")
    check = f"sh {debian.put(PACKAGING / 'slurm/health-check')}; cat /reason"
    assert debian.sh(f"echo bad disk >/reason; {check}") == "bad disk"
    assert debian.sh(f"echo none >/reason; {check}").startswith("rdma-agent: ")

    debian.write("/etc/systemd/system/slurmd.service", "[Service]\nExecStart=/bin/sleep infinity\n")
    debian.write("/etc/systemd/system/slurmd.service.d/rdma.conf", (PACKAGING / "slurm/wait-for-rdma.conf").read_text())
    debian.sh("systemctl daemon-reload; systemctl start --no-block slurmd; sleep 1")
    assert debian.unit("slurmd").startswith("activating (start-pre)")
    debian.add_nics(1)
    eventually(lambda: debian.unit("slurmd").startswith("active (running)"))
    assert debian.sh(check) == "none"


RAIL = "[nics]\ninclude = ['eth1']\n[link]\nmtu = 4200\n"


@pytest.mark.usefixtures("full")
def test_real_slurm_drains_and_resumes_the_node(prepare):
    host = prepare("services").start()
    host.add_nics(1)
    host.write(CONFIG, RAIL)
    host.agent("install --require-healthy")
    host.write("/etc/slurm/health-check", (CHECKOUT / "packaging/slurm/health-check").read_text(), "755")
    name = host.sh("hostname -s")
    host.write(
        "/etc/slurm/slurm.conf",
        f"""ClusterName=lab
SlurmctldHost={name}(127.0.0.1)
ProctrackType=proctrack/linuxproc
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
StateSaveLocation=/tmp
SlurmdSpoolDir=/tmp/slurmd
SlurmctldPidFile=/run/slurmctld.pid
SlurmdPidFile=/run/slurmd.pid
HealthCheckProgram=/etc/slurm/health-check
HealthCheckInterval=2
NodeName={name} NodeAddr=127.0.0.1
PartitionName=all Nodes=ALL Default=YES
""",
    )
    host.sh(f"echo 127.0.0.1 {name} >>/etc/hosts; systemctl restart munge slurmctld slurmd")

    def state():
        return host.run("sinfo -h -o '%T %E'", None).out

    eventually(lambda: state().startswith("idle "), 60)
    host.sh("ip link set peer1 down")
    eventually(lambda: state().startswith("drained rdma-agent:") and "eth1" in state(), 90)
    host.sh("ip link set peer1 up")
    eventually(lambda: state().startswith("idle "), 90)
    assert host.sh("srun echo ran") == "ran"
