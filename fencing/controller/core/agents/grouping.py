"""Dividing agents into groups of mutual witnesses, spread over zones. Few of those that have a group are moved.

Afterwards the groups of one size differ by at most one agent, both in all and for each zone.
"""

import heapq
import itertools
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from typing import NamedTuple

SMALLEST = 3
"""Two agents that are cut off together would vouch for each other for ever."""


class Seat(NamedTuple):
    size: int  # of the group that the agent wants
    zone: str
    group: str  # the one that it has, if any


def plan(seats: Mapping[str, Seat]) -> dict[str, list[str]]:
    """Each group's members."""
    taken = {seat.group for seat in seats.values()}
    fresh = (name for number in itertools.count(1) if (name := f"group-{number}") not in taken)
    planned: dict[str, list[str]] = {}
    for size, pool in _pools(seats).items():
        groups = _keep(pool, seats, size, set(planned), fresh)
        _fill(groups, pool, seats)
        _spread(list(groups.values()), seats)
        planned |= {name: sorted(members) for name, members in groups.items()}
    return planned


def _pools(seats: Mapping[str, Seat]) -> dict[int, list[str]]:
    """Sort the agents into pools by the group size that they ask for.

    A pool that is too small to fill one group is merged into the largest pool.
    """
    wanting: defaultdict[int, list[str]] = defaultdict(list)
    for name in sorted(seats):
        wanting[max(seats[name].size, SMALLEST)].append(name)
    largest = max(wanting, key=lambda size: (len(wanting[size]), size), default=0)
    pools: defaultdict[int, list[str]] = defaultdict(list)
    for size, names in sorted(wanting.items()):
        pools[size if len(names) >= size and len(wanting[largest]) >= SMALLEST else largest] += names
    return pools


def _keep(
    pool: list[str], seats: Mapping[str, Seat], size: int, claimed: set[str], fresh: Iterator[str]
) -> dict[str, list[str]]:
    """The right number of groups, with as many of their present members as fit."""
    count = max(1, min((len(pool) + size // 2) // size, len(pool) // SMALLEST))
    present: defaultdict[str, list[str]] = defaultdict(list)
    for name in pool:
        if (group := seats[name].group) and group not in claimed:
            present[group].append(name)
    kept = sorted(present, key=lambda group: (-len(present[group]), group))[:count]
    kept += itertools.islice(fresh, count - len(kept))
    least, larger = divmod(len(pool), count)
    return {group: present[group][: least + (rank < larger)] for rank, group in enumerate(kept)}


def _fill(groups: dict[str, list[str]], pool: list[str], seats: Mapping[str, Seat]) -> None:
    seated = {name for members in groups.values() for name in members}
    smallest = sorted((len(members), group) for group, members in groups.items())
    for name in sorted(set(pool) - seated, key=lambda name: (seats[name].zone, name)):
        size, group = smallest[0]
        groups[group].append(name)
        heapq.heapreplace(smallest, (size + 1, group))


def _spread(groups: list[list[str]], seats: Mapping[str, Seat]) -> None:
    """Swap agents between groups until each zone is spread evenly over them.

    The loop ends, because each swap lowers the sum of the squares of the groups' counts per zone.
    """
    tallied = [(members, Counter(seats[name].zone for name in members)) for members in groups]
    swapped = True
    while swapped:
        swapped = False
        for zone in sorted({zone for _, tally in tallied for zone, count in tally.items() if count > 1}):
            tallied.sort(key=lambda group: group[1].get(zone, 0))
            for (poor, has), (rich, spares) in zip(tallied, reversed(tallied), strict=True):
                if spares[zone] - has[zone] < 2:
                    break
                other = max(has, key=lambda each: has[each] - spares[each])
                for source, loses, sink, gains, which in (
                    (rich, spares, poor, has, zone),
                    (poor, has, rich, spares, other),
                ):
                    name = next(name for name in source if seats[name].zone == which)
                    source.remove(name)
                    sink.append(name)
                    loses[which] -= 1
                    gains[which] += 1
                swapped = True
