"""V2 names each child, and V1 does not. The bridge makes the name from the task, so that a user can tell who is who."""

import itertools
from collections.abc import Collection, Iterable, Sequence
from os.path import commonprefix

from threadtap.translate.task_words import public_words

MOST_CHARACTERS = 28  # before the suffix
SUFFIX_CHARACTERS = 6
NAMELESS = "agent"


def task_name(task: str, earlier_tasks: Iterable[str], taken: Collection[str], unique: str) -> str:
    """A valid V2 name that is not in `taken`, which holds names or paths. The same arguments give the same name.

    `earlier_tasks` are those of the child's siblings; any that are spawned along with it may be among them.
    `unique` is a hash of the spawn call, and its start ends the name: Codex never frees a name, even one that a
    compaction has dropped from the history and so from `taken`.
    """
    words = public_words(task)
    siblings = {public_words(other) for other in earlier_tasks} - {words}
    alike = [other for other in siblings if _shares_opening(words, other)]
    stem = _joined(_telling_words(words, alike) if alike else words) or NAMELESS
    name = f"{stem}_{unique[:SUFFIX_CHARACTERS] or 1}"
    used = {path.rpartition("/")[2] for path in taken}
    numbered = (f"{name}_{number}" for number in itertools.count(2))
    return next(candidate for candidate in itertools.chain([name], numbered) if candidate not in used)


def _shares_opening(words: Sequence[str], other: Sequence[str]) -> bool:
    return _joined(words) == _joined(other)


def _telling_words(words: Sequence[str], alike: Sequence[Sequence[str]]) -> list[str]:
    """The first word, which is mostly the verb, then those that not all of the similar tasks have."""
    common = set(words).intersection(*alike)
    differing = [word for word in dict.fromkeys(words) if word not in common]
    # Tasks can also differ in nothing but the order of their words, or in how often one occurs.
    fork = max(len(commonprefix([list(words), list(other)])) for other in alike)  # noqa: RUF071 (words, not paths)
    telling = differing or words[fork:]
    return [*words[:1], *telling] if telling else list(words)


def _joined(words: Sequence[str]) -> str:
    """As many whole words as fit."""
    name = ""
    for word in words:
        longer = f"{name}_{word}" if name else word
        if len(longer) > MOST_CHARACTERS:
            break
        name = longer
    return name
