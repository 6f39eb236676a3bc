"""The choice of domains, against trying every set of leaves."""

from itertools import combinations
from random import Random

import numpy as np
import pytest

from shim.plugins.domains.racks.fewest import fewest


def random_paths(random):
    depth = random.randint(1, 3)
    names = sorted((*random.choices(range(3), k=depth - 1), leaf) for leaf in range(random.randint(1, 8)))
    prefixes = [[name[: level + 1] for name in names] for level in range(depth)]
    return [[sorted(set(level)).index(each) for each in level] for level in prefixes]


def cost(paths, room, used, leaves):
    new = [len({level[leaf] for leaf in leaves} - {level[leaf] for leaf in used}) for level in paths]
    return *new, sum(room[leaf] for leaf in leaves)


@pytest.mark.parametrize("seed", range(6))
def test_no_set_of_leaves_has_fewer_domains_or_fits_tighter(seed):
    random = Random(seed)
    for _ in range(150):
        paths = random_paths(random)
        room = [random.choice([0, 1, 1, 2, 2, 3, 5, 8]) for _ in paths[0]]
        members, within = random.randint(1, sum(room) + 1), random.choice([-1, -1, random.randrange(len(paths))])
        used = [leaf for leaf in range(len(room)) if random.random() < 0.3] if random.random() < 0.4 else []
        possible = [
            leaves
            for size in range(1, len(room) + 1)
            for leaves in combinations(range(len(room)), size)
            if sum(room[leaf] for leaf in leaves) >= members
            and (within < 0 or len({paths[within][leaf] for leaf in leaves}) == 1)
        ]
        given = fewest(np.array(paths), np.array(room), members, np.isin(range(len(room)), used), within)
        assert (given is not None) == bool(possible)
        if possible:
            chosen = tuple(np.flatnonzero(given))
            assert given.sum() == members and (given <= room).all() and chosen in possible
            assert cost(paths, room, used, chosen) == min(cost(paths, room, used, each) for each in possible)


def test_of_two_blocks_that_fit_it_takes_the_one_with_fewer_racks_and_then_the_fuller():
    paths = np.array([[0, 0, 0, 0, 1, 1, 1, 2, 2], range(9)])
    assert fewest(paths, np.array([2, 2, 2, 2, 4, 4, 3, 4, 4]), 8).tolist() == [0] * 7 + [4, 4]
