"""The report as one page that needs no network, for whoever signs the release off."""

import base64
import json

from jinja2 import Environment, PackageLoader, StrictUndefined

from ppdm_dask.report import charts, wording
from ppdm_dask.report.model import Comparison, Report

READINGS = {
    "S": "Variance of the change over variance of the original. Higher is more distorted.",
    "VD": "Size of the change over size of the original. Higher is more distorted.",
    "RP": "How many places a value moves in its column's order, on average.",
    "RK": "Share of values that keep their place in the order. Lower is more distorted.",
    "CP": "How many places a column's mean moves among the columns' means, on average.",
    "CK": "Share of columns whose mean keeps its place. Lower is more distorted.",
}


def page(result: Report | Comparison) -> str:
    environment = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "percent": wording.percent,
        "figure": wording.figure,
        "count": "{:,}".format,
        "image": _data_url,
        "setting": lambda value: json.dumps(value, ensure_ascii=False),
    }
    environment.globals |= {"charts": charts, "readings": READINGS}
    name = "release.html" if isinstance(result, Report) else "compare.html"
    return environment.get_template(name).render(result=result, verdict=wording.verdict(result))


def _data_url(svg: bytes) -> str:
    # As an image and not inline, so that nothing in a chart can act on the page.
    return "data:image/svg+xml;base64," + base64.b64encode(svg).decode()
