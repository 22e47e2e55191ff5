from collections import Counter

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from ppdm_dask.methods.cells import MOST_GROUPS, Counts, Moves, cell_ids


def ids(groups, kept):
    return cell_ids(np.array(groups), np.array(kept, np.uint64) * np.uint64(MOST_GROUPS))


def test_a_thin_cell_joins_its_nearest_full_neighbour():
    cells = ids([0] * 20 + [1] * 3 + [2] * 20, [0] * 43)
    moves = Moves.filling(Counts.of(cells), np.array([[0.0], [9], [10]]), 20)
    assert moves.regroup(cells).tolist() == [0] * 20 + [2] * 23


@given(st.lists(st.tuples(st.integers(0, 7), st.integers(0, 3)), min_size=1, max_size=90))
def test_only_rare_combinations_stay_thin_and_full_cells_stay_put(rows):
    cells, size = ids(*zip(*rows, strict=True)), 5
    moves = Moves.filling(Counts.of(cells), np.arange(8.0)[:, None] ** 2, size)
    after = list(zip(moves.regroup(cells).tolist(), (kept for _, kept in rows), strict=True))
    combinations = Counter(kept for _, kept in rows)
    for old, new in zip(rows, after, strict=True):
        if combinations[old[1]] < size or rows.count(old) >= size:
            assert new == old
        assert after.count(new) >= size or combinations[old[1]] < size
    assert moves.applied_to(Counts.of(cells)).smallest == min(Counter(after).values())


def test_too_many_cells_count_as_someone_alone(monkeypatch):
    monkeypatch.setattr("ppdm_dask.methods.cells.MOST_CELLS", 3)
    counts = Counts.of(ids([0, 0, 1, 1], [0] * 4)) + Counts.of(ids([2, 2, 3, 3], [0] * 4))
    assert (counts.smallest, len(counts.ids)) == (1, 0)
