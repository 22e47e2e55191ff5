"""What is made from templates: pages that need no network, and the analyst's guide."""

import json
import math
from collections.abc import Mapping
from functools import cache
from typing import Any

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined, select_autoescape

from ppdm_dask.errors import printable
from ppdm_dask.mechanisms import guarantee
from ppdm_dask.publish.output import Role
from ppdm_dask.report import facts, tables, verdict, wording
from ppdm_dask.report.model import Comparison, Linkage, Report

PAGES = {Report: "release.html", Comparison: "compare.html", Linkage: "link.html"}

# A segment's errors shrink with the root of its people over the noise in a count. These factors
# bound nine errors in ten, on real tables: jobs/benchmarks/verdict.py measures that.
SIZE_ERROR, MEAN_ERROR = 1.5, 2.3
SMALLEST_SEGMENT = 20  # Times the noise in a count. The errors of smaller ones grow much faster.


def page(result: Report | Comparison | Linkage) -> str:
    return render(PAGES[type(result)], result=result)


def render(template: str, **values: Any) -> str:
    return _environment().get_template(template).render(values)


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader(__package__),
        autoescape=select_autoescape(),
        undefined=StrictUndefined,
        finalize=_without_controls,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "percent": wording.percent,
        "count": "{:,}".format,
        "tick": _tick,
        "setting": lambda value: json.dumps(value, ensure_ascii=False),
    }
    environment.globals.update(
        facts=facts, guarantee=guarantee, tables=tables, verdict=verdict, wording=wording
    )
    return environment


def _tick(value: float, is_time: bool) -> str:
    """A day, or four digits, so that it is nobody's exact value."""
    if is_time:
        return str(np.datetime64(round(value), "s").astype("M8[D]"))
    return f"{value:z.4g}" if abs(value) < 9_999 else wording.figure(float(f"{value:.4g}"))


def _without_controls(value: object) -> object:
    """Escaping leaves in characters that reverse the text after them. Our own markup passes."""
    return printable(value) if type(value) is str else value


def readme(columns: Mapping[str, Role], notes: Mapping[str, Any]) -> str:
    """The analyst's guide. It is released, so it is made from the manifest's fields alone."""
    return render("guide.txt", columns=columns, notes=notes, smallest=smallest, errors=errors)


def smallest(noise: Mapping[str, float]) -> float:
    """The share of the rows below which a segment can't be trusted."""
    return SMALLEST_SEGMENT * noise["deviation"] / noise["people"]


def errors(share: float, noise: Mapping[str, float]) -> tuple[float, float]:
    """For a segment with this share of the rows: in its share, and in a mean, in deviations."""
    clearance = math.sqrt(share * noise["people"] / noise["deviation"])
    return share * SIZE_ERROR / clearance, MEAN_ERROR / clearance
