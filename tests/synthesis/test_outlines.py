"""Noise alone must not put people where nobody is."""

import numpy as np
import pyarrow as pa

from ppdm_dask.columns.kinds import Number
from ppdm_dask.privacy.wall import Wall
from ppdm_dask.synthesis.outlines import Numbers, outline
from tests.support.accountants import fresh
from tests.support.noise import replayed

PEOPLE, COLUMNS = 40_000, 4_000


def test_answers_on_a_scale_get_no_far_bin_from_the_noise():
    scale, none = np.arange(1.0, 11), np.empty(0)
    with replayed(0):
        wall = Wall(pa.table({"q": np.resize(scale, PEOPLE)}), fresh(), PEOPLE)
        column = Numbers(wall.numbers(Number(name="q")), 1, scale, none, none)
        outlines = outline(wall, [column] * COLUMNS, share=1)
    assert all(len(each.spikes) >= 10 for each in outlines)
    assert not any(each.spread for each in outlines)


def test_people_at_a_faint_spike_are_not_put_in_the_highest_noise():
    """The 2s and 3s are each too few to show, and too many together to be noise."""
    answers, none = np.repeat([1.0, 2, 3], [PEOPLE - 2_200, 1_300, 900]), np.empty(0)
    with replayed(0):
        wall = Wall(pa.table({"q": answers}), fresh(), PEOPLE)
        column = Numbers(wall.numbers(Number(name="q")), 1, none, none, none)
        outlines = outline(wall, [column] * COLUMNS, share=1)
    assert sum(np.abs(each.span()).max() > 1_000 for each in outlines) <= COLUMNS / 1_000
