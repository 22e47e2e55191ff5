"""Each attack has a release that it must break, and one that it must not."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binomtest

from ppdm_dask import Fuzzy, Microaggregate, Rotate, Shear, audit
from ppdm_dask.attacks import exposure, homogeneity
from ppdm_dask.attacks.targets import Rate
from tests.support.reference import linkage_scores
from tests.support.tables import blobs, z_scores

RNG = np.random.default_rng(0)
X = z_scores(blobs(4_000, 6))
UNRELATED = RNG.normal(size=X.shape)
GROUPED = Microaggregate(random_state=0).fit_transform(X)


@given(st.integers(0, 99), st.sampled_from([0, 0.3, 3]), st.sampled_from([1, 4]), st.booleans())
def test_the_pruned_search_equals_looking_at_every_row(seed, noise, combinations, coarse):
    rng = np.random.default_rng(seed)
    released = rng.normal(size=(300, 3)).round(0 if coarse else 9)
    kept, targets = rng.integers(combinations, size=300), np.arange(0, 300, 3)
    guesses = released[targets] + (noise * rng.normal(size=(100, 3))).round(1)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(exposure, "CHUNK", 16)
        scores = exposure.RecordLinkage(released, kept, lambda rows: rows).scores(guesses, targets)
    np.testing.assert_allclose(scores, linkage_scores(guesses, released, targets, kept))


@pytest.mark.parametrize("hits", [0, 7, 40])
def test_wilson_intervals(hits):
    rate, expected = (
        Rate.of(np.arange(40) < hits),
        binomtest(hits, 40).proportion_ci(method="wilson"),
    )
    assert (rate.low, rate.high) == pytest.approx(expected, abs=1e-9)


def test_the_insider_undoes_shear_by_the_angle():
    sheared = Shear(0, 50, random_state=0).fit_transform(X)
    assert audit(X, sheared, expected=26 * X).insider.everyone.rate > 0.99


def test_the_insider_ignores_a_column_drowned_in_noise():
    noisy = X + 100 * UNRELATED * [1, 1, 1, 0, 0, 0]
    assert audit(X, noisy, expected=X).insider.everyone.rate > 0.99


def test_the_insider_scores_one_over_the_size_of_a_group():
    found = audit(X, np.repeat(X[::25], 25, axis=0), expected=np.repeat(X[::25], 25, axis=0))
    assert found.insider.everyone.rate == pytest.approx(1 / 25)


@pytest.mark.parametrize(("step", "rows"), [(Rotate(0), 10), (Fuzzy("gaussian"), 100)])
def test_a_few_known_rows_break_linear_and_column_maps(step, rows):
    found = audit(X, step.fit_transform(X)).known_rows
    assert found.everyone.rate > 0.99
    assert found.curve[0].reidentified.rate < 0.1
    assert found.rows_to_break <= rows


def test_known_rows_recover_values_from_a_rotation():
    assert audit(X, Rotate(0).fit_transform(X)).known_rows.curve[-1].recovered.rate == 1


def test_known_rows_fail_against_groups():
    found = audit(X, GROUPED)
    assert found.reidentification <= 0.05
    assert found.known_rows.rows_to_break is None


def test_population_knowledge_undoes_monotone_maps_and_rotations():
    assert audit(X, Fuzzy("z").fit_transform(X)).population.by_quantiles.rate > 0.7
    skewed = np.random.default_rng(0).exponential([9, 4, 1], (12_000, 3)) @ [
        [1, 1, 1],
        [1, -1, 0],
        [1, 0, -1],
    ]
    rotated = audit(skewed, Rotate(0).fit_transform(z_scores(skewed))).population
    assert rotated.by_axes.rate > 0.8 > 0.2 > rotated.baseline.rate


def test_population_knowledge_fails_on_unrelated_rows():
    found = audit(X, UNRELATED).population
    assert found.recovered.rate < 0.15


def test_inference_succeeds_on_a_copy():
    assert audit(X, X).inference.risk > 0.95


def test_patterns_of_the_population_are_no_leak():
    hidden = np.random.default_rng(1).integers(3, size=4_000)
    table = np.column_stack([hidden * 10 + UNRELATED[:, 0], hidden])
    guessed = audit(table, np.column_stack([hidden * 10, hidden])).inference.by_column["x1"]
    assert guessed.attack.rate > 0.99
    assert guessed.risk == 0


def test_a_risk_within_chance_is_not_shown():
    found = audit(X, UNRELATED).inference
    assert any(each.attack.rate > each.control.rate for each in found.by_column.values())
    assert (found.column, found.risk) == (None, 0)


def test_a_flags_baseline_is_its_commonest_value():
    flags = (UNRELATED > 0.85).astype(float)  # One in five.
    found = audit(flags, X)
    assert found.population.baseline.rate == pytest.approx(0.8, abs=0.02)
    assert min(each.control.rate for each in found.inference.by_column.values()) > 0.7


def test_a_shared_value_exposes_people_and_not_rows():
    groups, people = np.array([[7, 7, 7, 7, 8, 8, 9, 9], [1, 1, 1, 2, 3, 4, 5, 6]])
    codes = {"a": np.array([0, 0, 0, 0, 0, 1, -1, -1]), "b": np.array([0, 1, 0, 0, 0, 1, 0, 1])}
    found = homogeneity.attack(groups, people, codes, None)
    assert (found.people, found.share, found.by_column) == (2, 2 / 6, {"a": 2})
    assert homogeneity.attack(groups, people, codes, 600).people == 200


def test_kept_columns_are_seen():
    assert audit(X, GROUPED, kept=np.arange(len(X)).astype(str)).reidentification == 1


@pytest.mark.parametrize("rows", [1, 2, 3, 5])
def test_tiny_tables_hide_nobody(rows):
    assert audit(X[:rows], X[:rows], expected=X[:rows]).reidentification == 1


@pytest.mark.parametrize(("rows", "width", "rank"), [(200, 30, 30), (200, 30, 4), (10, 30, 30)])
def test_the_linear_map_is_that_of_least_squares(rows, width, rank):
    rng = np.random.default_rng(0)
    everyone = rng.normal(size=(rows + 50, rank)) @ rng.normal(size=(rank, width))
    known, others = np.split(everyone.astype(np.float32).astype(float), [rows])
    after, origin, spread = rng.normal(size=(rows, 7)), known.mean(axis=0), np.ptp(known, axis=0)
    matrix = np.linalg.lstsq((known - origin) / spread, after - after.mean(axis=0), rcond=1e-6)[0]
    expected = (others - origin) / spread @ matrix + after.mean(axis=0)
    np.testing.assert_allclose(exposure.linear_map(known, after)(others), expected, atol=1e-6)
