"""The real binary of an earlier release, for tests of what it promised."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from lab import HERE, packages
from lab.host import local


@dataclass(frozen=True)
class Release:
    binary: Path

    @classmethod
    def build(cls, version):
        """None where git history does not hold the release."""
        path = local(HERE / "build-release", version, timeout=3600).out.strip()
        return cls(Path(path)) if path else None

    @cached_property
    def version(self):
        return local(self.binary, "--version").out.split()[-1]

    @property
    def listed(self):
        """The version as a package manager lists it."""
        return f"{self.version}-1"

    def package(self, package_format):
        return packages.packed_by(self.binary, package_format, self.version)

    def on(self, host):
        """Copies the binary to a test host, and returns its path there."""
        return host.put(self.binary, "rdma-agent-released")
