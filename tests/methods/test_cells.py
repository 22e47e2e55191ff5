from collections import Counter

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from ppdm_dask.methods.cells import MOST_GROUPS, Counts, Moves, cell_ids, groups_of


def ids(groups, kept):
    return cell_ids(np.array(groups), np.array(kept, np.uint64) * np.uint64(MOST_GROUPS))


def test_a_thin_cell_joins_its_nearest_full_neighbour():
    cells = ids([0] * 20 + [1] * 3 + [2] * 20, [0] * 43)
    moves = Moves.filling(Counts.of(cells), np.array([[0.0], [9], [10]]), 20)
    assert groups_of(moves.destinations(cells)).tolist() == [0] * 20 + [2] * 23


@given(st.lists(st.tuples(st.integers(0, 7), st.integers(0, 3)), min_size=1, max_size=90))
def test_only_rare_combinations_stay_thin_and_full_cells_stay_put(rows):
    cells, size = ids(*zip(*rows, strict=True)), 5
    moves = Moves.filling(Counts.of(cells), np.arange(8.0)[:, None] ** 2, size)
    after = list(
        zip(groups_of(moves.destinations(cells)).tolist(), (kept for _, kept in rows), strict=True)
    )
    combinations = Counter(kept for _, kept in rows)
    for old, new in zip(rows, after, strict=True):
        if combinations[old[1]] < size or rows.count(old) >= size:
            assert new == old
        assert after.count(new) >= size or combinations[old[1]] < size
    assert Counts.of(cells).renamed(moves.destinations).smallest == min(Counter(after).values())


@given(st.lists(st.tuples(st.integers(0, 7), st.integers(0, 11)), min_size=2, max_size=90))
def test_cells_fill_with_people_and_not_with_rows(rows):
    groups, people = np.array(rows, np.uint64).T
    cells, size = ids(groups, [0] * len(rows)), 5
    first, second = (
        Counts.of(cells[half], people[half], size)
        for half in (slice(0, None, 2), slice(1, None, 2))
    )
    moves = Moves.filling(first + second, np.arange(8.0)[:, None], size)
    after = moves.destinations(cells)
    fewest = min(len(set(people[after == cell])) for cell in set(after))
    assert fewest >= size or len(set(people)) < size
    assert min((first + second).renamed(moves.destinations).smallest, size) == min(fewest, size)


def test_too_many_cells_count_as_someone_alone(monkeypatch):
    monkeypatch.setattr("ppdm_dask.methods.cells.MOST_CELLS", 3)
    counts = Counts.of(ids([0, 0, 1, 1], [0] * 4)) + Counts.of(ids([2, 2, 3, 3], [0] * 4))
    assert (counts.smallest, len(counts.ids)) == (1, 0)
