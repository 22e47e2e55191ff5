"""Judging is half of a small release's time, so tests of other things do with less of it.

A module or a test says how much with `pytest.mark.judging(LEVEL)`:

    full     As for users. The default.
    brief    Every measure is taken, but `fidelity.subsets` and `fidelity.all_columns` rest on one
             clustering each, and the curve of known rows has only its ends. For awkward tables,
             which judging must get through too.
    none     The report has no `clustering`, `fidelity` or `picture`, and no attack is run. The
             guarantees of noise and of groups hold as ever. Other methods need `max_risk=1`.
"""

from contextlib import contextmanager, nullcontext
from types import SimpleNamespace

import pytest

from ppdm_dask.attacks import known_rows
from ppdm_dask.attacks.panel import Audit
from ppdm_dask.commands.judging import Judge, Judgement
from ppdm_dask.measures import fidelity

UNJUDGED = SimpleNamespace(result=lambda: Judgement(None, None, None))
LEVELS = {
    "full": [],
    "brief": [
        (fidelity, "SUBSETS", 1),
        (fidelity, "CLUSTER_COUNTS", (2,)),
        (fidelity, "STARTS", 1),
        (known_rows, "ROWS_KNOWN", (2,)),
    ],
    "none": [
        (Judge, "meanwhile", lambda *_: nullcontext(UNJUDGED)),
        (Audit, "of", lambda _: Audit(1.0, "no attack was run")),
    ],
}


@contextmanager
def judging(level):
    with pytest.MonkeyPatch.context() as patch:
        for change in LEVELS[level]:
            patch.setattr(*change)
        yield
