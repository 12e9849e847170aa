"""What differs between Codex releases, where the binary cannot be asked."""

import re
from dataclasses import dataclass
from pathlib import Path

from threadtap.codex.binary import codex_version

Release = tuple[int, int]
FROM_SOURCE: Release = (0, 0)  # what a build of Codex's main branch calls itself


@dataclass(frozen=True)
class ReleaseChange:
    """Something that Codex began to do between two releases that were examined."""

    last_without: Release
    first_with: Release

    def is_in(self, release: Release) -> bool | None:
        """None where it is not known."""
        if release == FROM_SOURCE or self.last_without < release < self.first_with:
            return None
        return release >= self.first_with


# The setting `openai_base_url` took the place of the variable OPENAI_BASE_URL.
BASE_URL_SETTING = ReleaseChange((0, 98), (0, 130))
# A FedRAMP API key goes to the government host.
FEDRAMP_HOST = ReleaseChange((0, 146), (0, 169))
# A ChatGPT login goes to the host that the account service names for its workspace.
WORKSPACE_HOST = ReleaseChange((0, 146), (0, 169))


def codex_release(codex: Path) -> Release:
    numbers = re.match(r"(\d+)\.(\d+)", codex_version(codex))
    return (int(numbers[1]), int(numbers[2])) if numbers else FROM_SOURCE
