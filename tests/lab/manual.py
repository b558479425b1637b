"""The manual's own commands, so that a test runs what an operator would type."""

import re

from lab import CHECKOUT

MAKE_KEY = "gpg -q --batch --passphrase '' --quick-generate-key packages@example.com rsa2048"


def commands(page: str, heading: str) -> list[str]:
    """Each shell block under the heading. Tests run as root, so `sudo` is dropped."""
    text = (CHECKOUT / "docs" / page).read_text()
    section = text.split(f"# {heading}\n")[1].split("\n##")[0]
    return [block.replace("sudo ", "") for block in re.findall(r"```sh\n(.*?)```", section, re.DOTALL)]
