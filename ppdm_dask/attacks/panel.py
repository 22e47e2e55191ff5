"""All the attackers, and the one figure that a release is judged by."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ppdm_dask.attacks import inference, insider, known_rows, population
from ppdm_dask.attacks.people import People
from ppdm_dask.attacks.scene import Reidentification, Scene
from ppdm_dask.errors import InputError
from ppdm_dask.keys.secret import Secret
from ppdm_dask.measures.quality import DEFAULT_SAMPLE
from ppdm_dask.measures.tables import column_names, matrices, sampled


@dataclass(frozen=True)
class Audit:
    reidentification: float  # The highest rate of any attacker, among either kind of target.
    worst: str  # Whose rate that is.
    insider: Reidentification | None
    known_rows: known_rows.KnownRows | None
    population: population.Population | None
    inference: inference.Inference | None
    rows: int

    @classmethod
    def of(cls, scene: Scene) -> "Audit":
        with_key, with_rows = insider.attack(scene), known_rows.attack(scene)
        attackers = {"an insider with the key": with_key}
        if with_rows:  # First, so that a tie goes to the attacker who needs less.
            attackers = {
                f"someone who knows {len(scene.people.known):,} rows": with_rows,
                **attackers,
            }
        rates = {
            f"{attacker} finds {rate.rate:.0%} of {whom}": rate.rate
            for attacker, found in attackers.items()
            if found
            for whom, rate in [("people", found.everyone), ("the most isolated 1%", found.isolated)]
        } or {"the table is too small to hide anyone in": 1.0}
        worst = max(rates, key=rates.__getitem__)
        others = population.attack(scene), inference.attack(scene)
        return cls(rates[worst], worst, with_key, with_rows, *others, len(scene.released))


def audit(
    original: Any,
    released: Any,
    *,
    kept: Any = None,
    expected: Any = None,
    sample: int = DEFAULT_SAMPLE,
    seed: int | None = 0,
) -> Audit:
    """Attack a sample of any release. The tables are NumPy, pandas or Dask, in the same row order.

    `kept` holds columns of any type that are published as they are. `expected` is what the method
    gives without its per-row randomness; the insider is tried only if it is given.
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
    people = People.of(x, codes, spans, secret.rng("people"))
    return Audit.of(Scene(people, y, mapped[0].__getitem__ if mapped else None))
