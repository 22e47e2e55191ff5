"""All the attackers, and the one figure that a release is judged by."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ppdm_dask.attacks import inference, known_rows, population
from ppdm_dask.attacks.exposure import Exposure, Reidentification
from ppdm_dask.attacks.homogeneity import Homogeneity
from ppdm_dask.attacks.inference import Inference
from ppdm_dask.attacks.known_rows import KnownRows
from ppdm_dask.attacks.population import PopulationAttack
from ppdm_dask.attacks.targets import Rate, Targets
from ppdm_dask.errors import InputError
from ppdm_dask.keys.secret import Secret
from ppdm_dask.measures.quality import DEFAULT_SAMPLE
from ppdm_dask.measures.tables import column_names, matrices, sampled


@dataclass(frozen=True)
class Audit:
    # The highest rate of any attacker, among either kind of target. None if no attack was run.
    reidentification: float | None
    worst: str  # Whose rate that is, or why there is none.
    insider: Reidentification | None = None
    known_rows: KnownRows | None = None
    population: PopulationAttack | None = None
    inference: Inference | None = None
    rows: int = 0
    homogeneity: Homogeneity | None = None  # Only for a release of groups.

    @classmethod
    def of(cls, exposure: Exposure) -> Audit:
        found = known_rows.insider(exposure), known_rows.attack(exposure)
        others = population.attack(exposure), inference.attack(exposure)
        return cls(*_worst(*found), *found, *others, len(exposure.released))

    @classmethod
    def not_run(cls, reason: str) -> Audit:
        return cls(None, reason)

    @property
    def everyone(self) -> float:
        """The highest rate among all people, which is steadier than that among the isolated."""
        attackers = filter(None, [self.insider, self.known_rows])
        return max((found.everyone.rate for found in attackers), default=1.0)

    def pooled_with(self, draws: Iterable[Exposure]) -> Audit:
        """With re-identification averaged over more draws of the release's noise."""
        found: list[tuple[Any, Any]] = [(self.insider, self.known_rows)]
        found += [(known_rows.insider(draw), known_rows.reidentify(draw)) for draw in draws]
        with_key, with_rows = (_pooled(*each) for each in zip(*found, strict=True))
        rate, worst = _worst(with_key, with_rows)
        return replace(
            self, reidentification=rate, worst=worst, insider=with_key, known_rows=with_rows
        )


def _pooled(first: Any, *others: Any) -> Any:
    rates = {
        whom: Rate.pooled([getattr(found, whom) for found in (first, *others)])
        for whom in ("everyone", "isolated")
        if first
    }
    return first and replace(first, **rates)


def _worst(with_key: Reidentification | None, with_rows: KnownRows | None) -> tuple[float, str]:
    attackers = {"an insider with the key": with_key}
    if with_rows:  # First, so that a tie goes to the attacker who needs less.
        attackers = {
            f"someone who knows {with_rows.curve[-1].known:,} rows": with_rows,
            **attackers,
        }
    rates = {
        f"{attacker} finds {rate.rate:.0%} of {whom}": rate.rate
        for attacker, found in attackers.items()
        if found
        for whom, rate in [("people", found.everyone), ("the most isolated 1%", found.isolated)]
    } or {"the table is too small to hide anyone in": 1.0}
    worst = max(rates, key=rates.__getitem__)
    return rates[worst], worst


def audit(
    original: Any,
    released: Any,
    *,
    kept: Any = None,
    expected: Any = None,
    sample: int = DEFAULT_SAMPLE,
    seed: int | None = 0,
) -> Audit:
    """Attack a sample of any release.

    Args:
        original: n rows of numbers, in NumPy, pandas or Dask.
        released: The same n people in the same order, with any number of columns.
        kept: n rows of the columns, of any type, that are published as they are.
        expected: What the method gives without its per-row randomness, in the shape of
            `released`. The insider attacks only if it is given.
        sample: The most rows that are attacked.
        seed: For the sample and the targets. None is a new one each time.

    Example:
        >>> x = np.random.default_rng(0).normal(size=(500, 3))
        >>> audit(x, 2 * x + 1).reidentification
        1.0
    """
    import pandas as pd

    secret = Secret.from_seed(seed)
    tables = matrices(original, released, *([] if expected is None else [expected]))
    if tables[-1].shape != tables[1].shape or (kept is not None and len(kept) != len(tables[0])):
        raise InputError("`expected` needs the release's shape, and `kept` its length.")
    rows, (x, y, *mapped) = sampled(tables, sample, secret.rng("sample"))
    codes = np.zeros(len(rows), np.intp)
    if kept is not None:
        frame = pd.DataFrame(np.asarray(kept)[rows])
        codes = frame.groupby(list(frame), dropna=False, sort=False).ngroup().to_numpy()
    spans = {name: slice(i, i + 1) for i, name in enumerate(column_names(original, x.shape[1]))}
    people = Targets.of(x, codes, spans, secret.rng("people"))
    return Audit.of(Exposure(people, y, mapped[0].__getitem__ if mapped else None))
