"""The user data in packaging/, run by real cloud-init."""

import pytest

from lab import BINARY, CHECKOUT, CONFIG, VERSION_LISTED, packages
from lab.host import eventually

PACKAGING = CHECKOUT / "packaging"


METADATA = "100.96.0.96"


NO_CLOUD = "datasource_list: [NoCloud]\nnetwork: {config: disabled}\nlocale: false\n"


@pytest.mark.parametrize("obstacles", [False, True])
def test_cloud_init_boots_to_a_healthy_agent(prepare, serve, tmp_path, obstacles):
    host, repository = prepare("cloud-init"), packages.Repository(tmp_path, packages.ours("deb"))
    (tmp_path / "gpu.large.toml").write_text("recipe = 'lossless'\n")
    repository.do("add", tmp_path / "gpu.large.toml")
    binary = next(
        file
        for file in (repository.dir / "targets").rglob("*")
        if file.is_file() and packages.sha256(file) == packages.sha256(BINARY)
    )
    repository.copy("cn-beijing")
    user_data = (PACKAGING / "cloud-init/user-data.yaml").read_text()
    for name, value in {
        "AGENT_VERSION": repository.added["binaries"][0]["installs"],
        "BINARY_URL": f"http://127.0.0.1:8000/cn-beijing/{binary.relative_to(repository.dir)}",
        "BINARY_SHA256": packages.sha256(BINARY),
        "REPOSITORY_URL": "http://127.0.0.1:8000/{region}",
        "ROOT_SHA256": packages.sha256(repository.root),
    }.items():
        user_data = user_data.replace(name, value)
    host.seed("/etc/cloud/cloud.cfg.d/90-lab.cfg", NO_CLOUD)
    host.seed("/var/lib/cloud/seed/nocloud/meta-data", "instance-id: one\ninstance-type: gpu.large\n")
    host.seed("/var/lib/cloud/seed/nocloud/user-data", user_data)
    host.start(wait=False).sh(f"ip link set lo up; ip addr add {METADATA}/32 dev lo")
    serve(host, tmp_path, port=80, address=METADATA).special["region_id"] = lambda request: request.send(
        200, b"cn-beijing"
    )

    def wait_for(words):
        eventually(lambda: host.succeeds(f"grep -q '{words}' /var/log/cloud-init-output.log"), 90)

    if obstacles:
        holder = host.hold_lock("/var/lib/dpkg/lock-frontend")
        wait_for("curl: (7)")
    serve(host, tmp_path, port=8000)
    if obstacles:
        wait_for("waiting.*python3")
        holder.communicate("\n")
    wait_for("finished at")
    assert "status: done" in host.sh("cloud-init status --wait")
    host.assert_runs(VERSION_LISTED)
    assert "lossless" in host.sh(f"cat {CONFIG}") and host.sh("ls -A /root | grep rdma") == "install-rdma-agent"
