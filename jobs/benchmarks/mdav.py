"""MDAV microaggregation (Domingo-Ferrer and Torra, 2005) as a baseline, and excess cost."""

import numpy as np
from sklearn.cluster import KMeans

CLUSTER_COUNTS = (2, 3, 5, 8)


def group_means(values: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Each row replaced by the mean of the rows that share its label."""
    _, labels, counts = np.unique(labels, return_inverse=True, return_counts=True)
    sums = np.zeros((len(counts), values.shape[1]))
    np.add.at(sums, labels, values)
    return (sums / counts[:, None])[labels]


def mdav(values: np.ndarray, size: int) -> np.ndarray:
    """Peel groups of `size` off the two far ends of the data. Quadratic in the number of rows."""
    labels = np.full(len(values), -1)
    left = np.arange(len(values))

    def distances(point: np.ndarray) -> np.ndarray:
        return ((values[left] - point) ** 2).sum(axis=1)

    def peel_far_from(point: np.ndarray) -> np.ndarray:
        nonlocal left
        seed = values[left[distances(point).argmax()]]
        nearest = np.argpartition(distances(seed), size)[:size]
        labels[left[nearest]] = len(left)
        left = np.delete(left, nearest)
        return seed

    while len(left) >= 3 * size:
        peel_far_from(peel_far_from(values[left].mean(axis=0)))
    if len(left) >= 2 * size:
        peel_far_from(values[left].mean(axis=0))
    return group_means(values, labels)


def excess_cost(original: np.ndarray, released: np.ndarray) -> float:
    """How much worse, on the original rows, are the k-means clusters found in the release?

    0 means as tight as the clusters found in the original; 0.05 means 5% more squared distance.
    Unlike label agreement, it doesn't punish a different but equally good clustering.
    """

    def cost(clustered: np.ndarray, clusters: int) -> float:
        points, rows, weights = np.unique(
            clustered, axis=0, return_inverse=True, return_counts=True
        )
        model = KMeans(min(clusters, len(points)), n_init=10, random_state=0)
        labels = model.fit(points, sample_weight=weights).labels_[rows]
        return float(((original - group_means(original, labels)) ** 2).sum())

    return float(np.mean([cost(released, k) / cost(original, k) - 1 for k in CLUSTER_COUNTS]))
