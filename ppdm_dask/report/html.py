"""A result as one page that needs no network, for whoever signs it off or acts on it."""

import base64
import json

from jinja2 import Environment, PackageLoader, StrictUndefined

from ppdm_dask.errors import printable
from ppdm_dask.report import charts, facts, scores, wording
from ppdm_dask.report.model import Comparison, Linkage, Report
from ppdm_dask.report.verdict import judged_at, verdict

TEMPLATES = {Report: "release.html", Comparison: "compare.html", Linkage: "link.html"}
READINGS = {
    "S": "Variance of the change over variance of the original. Higher is more distorted.",
    "VD": "Size of the change over size of the original. Higher is more distorted.",
    "RP": "How many places a value moves in its column's order, on average.",
    "RK": "Share of values that keep their place in the order. Lower is more distorted.",
    "CP": "How many places a column's mean moves among the columns' means, on average.",
    "CK": "Share of columns whose mean keeps its place. Lower is more distorted.",
}


def page(result: Report | Comparison | Linkage) -> str:
    environment = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=_without_controls,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "percent": wording.percent,
        "kind": wording.kind,
        "figure": wording.figure,
        "count": "{:,}".format,
        "image": _data_url,
        "setting": lambda value: json.dumps(value, ensure_ascii=False),
    }
    environment.globals |= {
        "charts": charts,
        "facts": facts,
        "scores": scores,
        "readings": READINGS,
        "counted": wording.counted,
        "verdict": verdict,
        "judged_at": judged_at,
    }
    return environment.get_template(TEMPLATES[type(result)]).render(result=result)


def _without_controls(value: object) -> object:
    """Escaping leaves in characters that reverse the text after them. Our own markup passes."""
    return printable(value) if type(value) is str else value


def _data_url(svg: bytes) -> str:
    # As an image and not inline, so that nothing in a chart can act on the page.
    return "data:image/svg+xml;base64," + base64.b64encode(svg).decode()
