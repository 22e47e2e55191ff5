"""A method's scores as the cells of a table, and why any of them is n/a."""

from collections.abc import Callable, Sequence

from ppdm_dask.measures import Distortion, Quality
from ppdm_dask.measures.differences import SAMPLE
from ppdm_dask.report.model import Assessment
from ppdm_dask.report.wording import figure, grouped, percent, some

_decimals = "{:z.3f}".format
SCORES: dict[str, tuple[str, Callable[[float], str]]] = {
    "structure_kept": ("kept", percent),
    "excess_cost": ("excess", percent),
    "error_rate": ("error", percent),
    "misclassification": ("ME", _decimals),
    "ari": ("ARI", _decimals),
    "accuracy": ("accuracy", percent),
}
_UNDEFINED = {
    "structure_kept": "the original's clusters explain none of its variance",
    "excess_cost": "the original's clusters have no spread at all",
}


def lead(quality: Quality) -> str:
    """The score that matters most under its algorithm."""
    return "structure_kept" if quality.is_by_kmeans else "ari"


def shown(quality: Quality) -> list[str]:
    return [name for name in SCORES if name != "accuracy" or quality.accuracy is not None]


def score(quality: Quality, name: str) -> str:
    value = getattr(quality, name)
    return "n/a" if value is None else SCORES[name][1](value)


def score_with_spread(method: Assessment, name: str) -> str:
    spread = f" ±{SCORES[name][1](method.spread[name])}" if name in method.spread else ""
    return score(method.clustering, name) + spread


def measure(distortion: Distortion, name: str) -> str:
    return "~" * (distortion.basis.get(name) == SAMPLE) + figure(getattr(distortion, name))


def undefined(distortion: Distortion, quality: Quality) -> list[str]:
    """Such as "CP and CK: every column mean is zero"."""
    reasons = distortion.undefined | {
        SCORES[name][0]: why for name, why in _UNDEFINED.items() if getattr(quality, name) is None
    }
    return [f"{some(names)}: {why}" for why, names in grouped(reasons.items()).items()]


def undefined_among(methods: Sequence[Assessment]) -> list[str]:
    pairs = ((m.method, why) for m in methods for why in undefined(m.distortion, m.clustering))
    return [f"n/a for {some(names, 4)}. {why}." for why, names in grouped(pairs).items()]
