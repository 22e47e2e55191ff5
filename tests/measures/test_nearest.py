import pickle

import numpy as np
import pytest
from sklearn import datasets

from ppdm_dask.linalg.geometry import nearest
from ppdm_dask.linalg.kmeans import kmeans
from ppdm_dask.measures.nearest import fit_labeller

ROWS = 10_000  # Drawn, and as many people.


def touching(clusters=5):
    rng = np.random.default_rng(0)
    points = rng.normal(size=(2 * ROWS, 8)) * np.linspace(3, 0.5, 8)
    return points, nearest(points, kmeans(points[:ROWS], clusters, rng, starts=1))


SHAPES = {
    "blobs": lambda: datasets.make_blobs(2 * ROWS, 10, centers=4, random_state=0),
    "moons": lambda: datasets.make_moons(2 * ROWS, noise=0.06, random_state=0),
    "rings": lambda: datasets.make_circles(2 * ROWS, noise=0.04, factor=0.5, random_state=0),
    "touching": touching,
}


def link(points, truth, given, counts=None):
    drawn = points[:ROWS]
    rng = np.random.default_rng(0)
    labeller = fit_labeller(drawn[given], truth[:ROWS][given], drawn, rng, counts)
    return pickle.loads(pickle.dumps(labeller))(points[ROWS:]), truth[ROWS:]


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize(("every", "least"), [(1, 0.985), (10, 0.93)])
def test_labels_for_all_or_a_tenth_serve_everyone(shape, every, least):
    found, truth = link(*SHAPES[shape](), slice(None, None, every))
    assert found.min() == 0
    assert np.mean(found == truth) > least


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("every", [1, 10])
def test_one_segments_labels_stay_with_it(shape, every):
    points, truth = SHAPES[shape]()
    found, truth = link(points, truth, np.flatnonzero(truth[:ROWS] == 1)[::every])
    assert set(found) == {-1, 1}
    assert np.mean(found[truth == 1] == 1) > 0.85
    assert np.mean(found[truth != 1] == 1) < 0.06


def test_labels_may_be_given_for_a_different_part_of_each_cluster():
    points, truth = SHAPES["blobs"]()
    given = (truth[:ROWS] > 0) | (np.arange(ROWS) % 20 == 0)
    assert np.array_equal(*link(points, truth, given, np.bincount(truth[:ROWS])))


def test_scattered_noise_is_one_more_label():
    points, truth = SHAPES["moons"]()
    points[::50], truth[::50] = np.random.default_rng(0).uniform(-3, 4, (2 * ROWS // 50, 2)), 2
    found, truth = link(points, truth, slice(None))
    assert np.mean(found == truth) > 0.985
    assert np.mean(found[truth == 2] == 2) > 0.5


def test_repeated_rows_far_from_the_origin():
    truth = np.random.default_rng(0).integers(4, size=2 * ROWS)
    assert np.array_equal(*link(1e5 + np.eye(4)[truth], truth, slice(None, None, 10)))


def test_a_thousand_labels():
    points = np.random.default_rng(0).normal(size=(1_000, 6))
    truth = np.arange(2 * ROWS) % 1_000
    assert np.array_equal(*link(points[truth], truth, slice(None)))


def test_one_labelled_row_names_one_label():
    found, _ = link(*SHAPES["blobs"](), [0])
    assert len(set(found) - {-1}) == 1
