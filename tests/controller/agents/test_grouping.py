"""Closed groups of about the size asked for, spread over zones."""

import random
from collections import Counter

import pytest

from fencing.controller.core.agents.grouping import Seat, plan


def seated(seats):
    return {name: seats[name]._replace(group=group) for group, members in plan(seats).items() for name in members}


def sizes(seats):
    return sorted(map(len, plan(seats).values()))


@pytest.mark.parametrize(
    ("agents", "size", "expected"),
    [(0, 6, []), (2, 6, [2]), (5, 6, [5]), (8, 6, [8]), (9, 6, [4, 5]), (13, 6, [6, 7]), (5, 2, [5]), (6, 1, [3, 3])],
)
def test_groups_are_about_the_size_asked_for_and_never_pairs(agents, size, expected):
    assert sizes({f"n{index}": Seat(size, "", "") for index in range(agents)}) == expected


def test_each_size_has_its_own_groups_and_a_few_join_the_many():
    wishes = [6] * 12 + [3] * 3 + [9]
    assert sizes({f"n{index}": Seat(size, "", "") for index, size in enumerate(wishes)}) == [3, 6, 7]


@pytest.mark.parametrize("seed", range(10))
def test_through_any_churn_groups_are_balanced_in_each_zone_and_settle(seed):
    chance, seats = random.Random(seed), {}
    size, zones = chance.randint(3, 16), "abcde"[: chance.randint(1, 5)]
    for turn in range(60):
        for index in range(chance.choice([1, 1, 9])):
            seats[f"n{turn}-{index}"] = Seat(size, chance.choice(zones), "")
        if chance.random() < 0.4:
            del seats[chance.choice(sorted(seats))]
        groups = list(plan(seats).values())
        assert sorted(name for group in groups for name in group) == sorted(seats)
        policy_health = [Counter(seats[name].zone for name in group) + Counter(all=len(group)) for group in groups]
        for zone in (*zones, "all") if groups else ():
            assert max(tally[zone] for tally in policy_health) - min(tally[zone] for tally in policy_health) <= 1
        seats = seated(seats)
        assert seated(seats) == seats


@pytest.mark.parametrize("seed", range(3))
def test_agents_of_mixed_sizes_settle_too(seed):
    chance, seats = random.Random(seed), {}
    for turn in range(100):
        seats[f"n{turn}"] = Seat(chance.choice([1, 4, 6, 6, 16]), chance.choice("abc"), "")
        seats = seated(seats)
        assert seated(seats) == seats and (turn < 2 or 3 <= sizes(seats)[0] <= sizes(seats)[-1] <= 33)


def test_one_more_agent_moves_few_others_in_a_large_cluster():
    seats = seated({f"n{index}": Seat(6, "abc"[index % 3], "") for index in range(1200)})
    for index in range(8):
        after = seated(seats | {f"new{index}": Seat(6, "a", "")})
        assert sum(seats[name] != after[name] for name in seats) <= 12
        seats = after
