"""How far a release moved the values, and how well it kept the clusters.

These score any release, from ppdm or not, whose rows are in the same order as the original's.
"""

from ppdm_dask.measures.agreement import (
    accuracy,
    adjusted_rand_index,
    error_rate,
    misclassification,
)
from ppdm_dask.measures.density import original_density
from ppdm_dask.measures.differences import Distortion, distortion
from ppdm_dask.measures.quality import Quality, clustering_quality, excess_cost

__all__ = [
    "Distortion",
    "Quality",
    "accuracy",
    "adjusted_rand_index",
    "clustering_quality",
    "distortion",
    "error_rate",
    "excess_cost",
    "misclassification",
    "original_density",
]
