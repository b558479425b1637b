import shutil
from contextlib import ExitStack

import pytest

from lab import DATA, HERE, IMAGES
from lab.changes import add_rails
from lab.container import Container
from lab.host import local
from lab.mirror import Mirror
from lab.release import Release
from lab.vm import Vm, pair_of_guests


def pytest_addoption(parser):
    parser.addoption("--seed", type=int, default=1)
    parser.addoption("--full", action="store_true", help="slow hosts, 200 kills and 100 power cuts")


@pytest.fixture
def cleanup(tmp_path):
    with ExitStack() as stack:
        stack.callback(shutil.rmtree, tmp_path, ignore_errors=True)
        yield stack


@pytest.fixture
def prepare(tmp_path, cleanup):
    """Makes a container that has not been started."""

    def make(image="debian12"):
        host = Container(tmp_path / f"host{len(list(tmp_path.glob('host*')))}", image)
        cleanup.callback(host.stop)
        return host

    return make


@pytest.fixture
def full(request):
    """Skips the test unless `--full` is given, and builds the hosts that only such tests use."""
    if not request.config.getoption("--full"):
        pytest.skip("it needs a slow host; run it with --full")
    local("flock", IMAGES, HERE / "build-images", "slow", timeout=3600)


@pytest.fixture
def debian(prepare):
    return prepare().start()


@pytest.fixture
def node(debian):
    """The agent, installed on a host with two rails whose gateways answer."""
    add_rails(debian).agent("install --config /in/old.toml")
    return debian


@pytest.fixture(params=["debian12", "rpm"])
def host(request, prepare):
    return prepare(request.param).start()


@pytest.fixture(params=["debian11", "debian12", "rpm"])
def every_host(request, prepare):
    return prepare(request.param).start()


@pytest.fixture
def serve(cleanup):
    def start(*arguments, **options):
        mirror = Mirror(*arguments, **options)
        cleanup.callback(mirror.stop)
        return mirror

    return start


@pytest.fixture
def vm(tmp_path, cleanup):
    machine = Vm(tmp_path / "vm")
    cleanup.callback(machine.stop)
    return machine.start()


@pytest.fixture
def guests(tmp_path, cleanup):
    return pair_of_guests(tmp_path, cleanup)


@pytest.fixture
def data():
    if not DATA.is_dir():
        pytest.skip("the captures from real hosts are not there; set RDMA_AGENT_DATA")
    return DATA


def from_history(version):
    release = Release.build(version)
    if release is None:
        pytest.skip("the earlier release cannot be built without its git history; run `git fetch --unshallow`")
    return release


@pytest.fixture(scope="session")
def released():
    """The release that this tree must upgrade from and roll back to."""
    return from_history("2.1.0")


@pytest.fixture(scope="session")
def first_release():
    """It stored some things otherwise, which must still be read."""
    return from_history("2.0.0")
