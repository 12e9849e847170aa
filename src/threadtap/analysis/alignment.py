"""Lines up two sequences by their longest common subsequence.

difflib takes quadratic time in Python, which is minutes for a long history. This takes the same number of steps, but
does each row of them as a few operations on one large integer.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

MOST_PAIRS_AT_ONCE = 200_000_000  # a bit each
Pair = tuple[int, int]


@dataclass(frozen=True, slots=True)
class Stretch:
    """Indexes that follow each other in both sequences, of members that are all the same or all unmatched."""

    is_same: bool
    old: range
    new: range


def stretches(old: Sequence[str], new: Sequence[str]) -> Iterator[Stretch]:
    old_at = new_at = same = 0  # just past the latest match, and how many matches lead up to there
    for old_index, new_index in [*_matches(old, new, range(len(old)), range(len(new))), (len(old), len(new))]:
        is_end = old_index == len(old)
        if is_end or (old_index, new_index) != (old_at, new_at):
            if same:
                yield Stretch(True, range(old_at - same, old_at), range(new_at - same, new_at))
            if old_at < old_index or new_at < new_index:
                yield Stretch(False, range(old_at, old_index), range(new_at, new_index))
            same = 0
        old_at, new_at, same = old_index + 1, new_index + 1, same + 1


def _matches(old: Sequence[str], new: Sequence[str], olds: Sequence[int], news: Sequence[int]) -> list[Pair]:
    """Among the members at `olds` and `news`, in order."""
    shared = {old[at] for at in olds} & {new[at] for at in news}
    olds, news = [at for at in olds if old[at] in shared], [at for at in news if new[at] in shared]
    start = _equal_run(old, new, olds, news)
    end = _equal_run(old, new, olds[start:][::-1], news[start:][::-1])
    inner_olds, inner_news = olds[start : len(olds) - end], news[start : len(news) - end]
    if len(inner_olds) * len(inner_news) <= MOST_PAIRS_AT_ONCE:
        found = _longest_common([old[at] for at in inner_olds], [new[at] for at in inner_news])
        inner = [(inner_olds[old_index], inner_news[new_index]) for old_index, new_index in found]
    else:
        old_cut, new_cut = _middle([old[at] for at in inner_olds], [new[at] for at in inner_news])
        inner = _matches(old, new, inner_olds[:old_cut], inner_news[:new_cut])
        inner += _matches(old, new, inner_olds[old_cut:], inner_news[new_cut:])
    ends = zip(olds[len(olds) - end :], news[len(news) - end :], strict=True)
    return [*zip(olds[:start], news[:start], strict=True), *inner, *ends]


def _equal_run(old: Sequence[str], new: Sequence[str], olds: list[int], news: list[int]) -> int:
    differing = (count for count, (a, b) in enumerate(zip(olds, news, strict=False)) if old[a] != new[b])
    return next(differing, min(len(olds), len(news)))


def _middle(old: list[str], new: list[str]) -> Pair:
    """Where to cut what is too long: at a member that each has once, if there is one in the middle half."""
    in_old, in_new = Counter(old), Counter(new)
    once = [at for at in range(len(old) // 4, len(old) * 3 // 4) if in_old[old[at]] == in_new[old[at]] == 1]
    if not once:
        return len(old) // 2, len(new) // 2
    cut = once[len(once) // 2]
    return cut, new.index(old[cut])


def _longest_common(old: list[str], new: list[str]) -> list[Pair]:
    """The usual table of lengths, by Hyyrö's method: a row's bit is 0 where the length rises in that column."""
    places: defaultdict[str, int] = defaultdict(int)
    for index, member in enumerate(new):
        places[member] |= 1 << index
    rows = [ones := (1 << len(new)) - 1]
    for member in old:
        matched = rows[-1] & places[member]
        rows.append(((rows[-1] + matched) | (rows[-1] - matched)) & ones)
    pairs, row, column = [], len(old), len(new) - 1
    while row and column >= 0:
        if rows[row] >> column & 1:
            column -= 1
            continue
        row -= 1
        if rows[row] >> column & 1:  # the rise is new in this row, so its member is part of the subsequence
            pairs.append((row, column))
            column -= 1
    return pairs[::-1]
