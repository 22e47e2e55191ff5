"""The proof, tried on the real calls.

A neighbouring table is given the first table's noisy answers. It must then ask the same questions,
each statistic must have moved by no more than its sensitivity, and the result must be the same.
"""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ppdm_dask.privacy import (
    Amounts,
    Layout,
    Span,
    find_codes,
    find_scales,
    fit_mixture,
    name_values,
)
from ppdm_dask.privacy.queries import assign, project
from tests.support.accountants import Recorder

SEEDS = st.integers(0, 2**16)
WORST = [0.0, 1.0, -999.0, 99.0, 7.5, -40.0, 1e12, 1e-300, -1e30, 1.7e308, np.inf, np.nan]
VALUES = st.sampled_from(WORST) | st.floats(-20, 20)


def check(run, table, person, place=0, **options):
    """How far each statistic moved, as a part of its sensitivity."""
    first = Recorder(**options)
    result = run(table, first)
    second = Recorder(**options, earlier=first)
    np.testing.assert_equal(run(np.insert(table, place, person, axis=0), second), result)
    assert second.entries == first.entries
    moved = {}
    for entry, one, other in zip(first.entries, first.exact, second.exact, strict=True):
        part = np.linalg.norm(one - other) / entry.sensitivity
        assert part <= 1 + 1e-12, entry.name
        moved[entry.name] = max(moved.get(entry.name, 0), part)
    return moved


def amounts(seed, rows=2_000):
    rng = np.random.default_rng(seed)
    normal = rng.normal(size=rows)
    coded = np.where(rng.random(rows) < 0.2, -999, rng.integers(1, 6, rows))
    return np.c_[normal, 1e12 + normal, np.exp(2 * normal), coded, normal > 1, 1.6e9 + 1e7 * normal]


def scales(table, accountant):
    kinds = [{}, {}, {}, {"whole": True}, {"flag": True}, {"time": True}]
    columns = [Amounts(column, **kind) for column, kind in zip(table.T, kinds, strict=True)]
    return find_codes(columns, 2_000, accountant, 0.2), find_scales(columns, 2_000, accountant)


@settings(max_examples=25)
@given(SEEDS, st.lists(VALUES, min_size=6, max_size=6), st.integers(0, 2_000))
def test_scales(seed, person, place):
    check(scales, amounts(seed), person, place)


def encoded(seed, numbers, rows):
    """Numbers, a flag, a category of three, and a kept column's codes."""
    rng = np.random.default_rng(seed)
    kind = rng.integers(3, size=rows)
    values = rng.normal(size=(3, numbers))[kind] + rng.normal(0, 0.4, (rows, numbers))
    return np.c_[values, kind == 0, np.eye(3)[kind], rng.integers(4, size=rows)]


def mixture(table, accountant):
    width = table.shape[1] - 1
    layout = Layout(width, [Span.of_values(width - 4, 0, 1), Span(width - 3, np.eye(3))])
    kept = [(table[:, -1].astype(int), 4)]
    return fit_mixture(table[:, :-1], layout, 3_000, accountant, 12, kept=kept).state()


def plain_mixture(table, accountant):
    return fit_mixture(table, Layout(table.shape[1]), 3_000, accountant, 12).state()


@settings(max_examples=30)
@given(SEEDS, st.sampled_from([0, 3, 36]), st.lists(VALUES, min_size=1), st.integers(0, 3_000))
def test_mixture(seed, numbers, values, place):
    person = [*np.resize(values, numbers + 4), seed % 4]
    check(mixture, encoded(seed, numbers, 3_000), person, place, epsilon=2)


@settings(max_examples=10)
@given(SEEDS, st.lists(VALUES, min_size=2, max_size=2), st.sampled_from([0, 500]))
def test_mixture_of_a_later_batch(seed, person, drift):
    check(plain_mixture, encoded(seed, 2, 3_000)[:, :2] + drift, person, batch=2)


def names(table, accountant):
    return [vars(named) for named in name_values(list(table.T), 2_000, accountant, most=2)]


@settings(max_examples=20)
@given(SEEDS, st.lists(st.sampled_from([-1, 0, 1, 3, 77]), min_size=3, max_size=3))
def test_categories(seed, person):
    check(names, np.random.default_rng(seed).integers(-1, 4, (2_000, 3)), person)


def test_a_value_that_one_person_lifts_to_the_floor_has_a_count_of_one():
    asked = []
    for people in (19, 20):
        recorder = Recorder()
        name_values([np.repeat([0, 1], [500, people])], 520, recorder)
        asked.append(recorder.exact[0].tolist())
    assert asked == [[481], [481, 1]]


def test_a_lone_person_is_a_neighbour_of_nobody():
    check(scales, amounts(0)[:0], WORST[:6])
    check(mixture, encoded(0, 3, 0), [9, 9, 9, 1, 0, 0, 1, 2])
    check(names, np.empty((0, 3), int), [0, 5, -1])


def test_every_question_is_tried_at_its_full_sensitivity():
    moved = [
        check(scales, amounts(0), [1e6, 2e12, 1e9, 900, 1, 1e5]),
        check(names, np.arange(6_000).reshape(-1, 3) % 4, [0, 1, 2]),
        check(plain_mixture, encoded(0, 2, 3_000)[:, :2], [1e6, 0]),
        check(mixture, encoded(0, 36, 3_000), [1e6] * 40 + [0], epsilon=2),
    ]
    asked = {name: part for each in moved for name, part in each.items()}
    assert len(asked) == 23  # As in docs/proof.md.
    assert {name: part for name, part in asked.items() if part < 0.99} == {}


def test_people_on_a_border_stay_where_they_are_when_their_rows_move():
    rng = np.random.default_rng(0)
    points, axes = rng.normal(size=(3_001, 36)), rng.normal(size=(36, 24)).astype(np.float32)
    centres = rng.normal(size=(37, 36))
    centres[2:] *= 9
    across = (centres[0] - centres[1]) / np.linalg.norm(centres[0] - centres[1])
    points -= np.outer((points - centres[:2].mean(axis=0)) @ across, across)
    points = points.astype(np.float32)
    np.testing.assert_array_equal(assign(points, centres)[1:], assign(points[1:], centres))
    np.testing.assert_array_equal(project(points, axes)[1:], project(points[1:], axes))


def test_the_check_catches_a_missing_clip(monkeypatch):
    monkeypatch.setattr("ppdm_dask.privacy.queries.ROUNDING", 1.01)
    with pytest.raises(AssertionError, match="centre"):
        check(plain_mixture, encoded(0, 2, 3_000)[:, :2], [1e6, 0])
