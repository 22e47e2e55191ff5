"""The report's pictures, as SVG. Names in them are drawn as outlines, and never read as TeX."""

import io
import warnings
from collections.abc import Callable
from functools import wraps
from typing import Any, ParamSpec

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import NullLocator, PercentFormatter

from ppdm_dask.attacks.known_rows import KnownRows
from ppdm_dask.errors import printable
from ppdm_dask.report.model import Comparison
from ppdm_dask.report.picture import Patch

P = ParamSpec("P")

BLUE, ORANGE, GREEN, RED, GREY = "#0072b2", "#e69f00", "#00805e", "#c43c14", "#66707a"
PALETTE = [BLUE, ORANGE, "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#7a5195", "#8c8c3c", GREY]
COLUMNS_DRAWN = 15
STYLE = {
    "text.parse_math": False,
    "text.usetex": False,
    "font.size": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": GREY,
    "legend.frameon": False,
    "svg.hashsalt": "ppdm",
}


def _svg(draw: Callable[P, Axes]) -> Callable[P, bytes]:
    @wraps(draw)
    def render(*args: P.args, **kwargs: P.kwargs) -> bytes:
        file = io.BytesIO()
        with matplotlib.rc_context(STYLE), warnings.catch_warnings():  # type: ignore[arg-type]
            warnings.filterwarnings("ignore", "Glyph .* missing")
            figure = draw(*args, **kwargs).get_figure(root=True)
            assert figure is not None
            figure.savefig(file, format="svg", metadata=dict.fromkeys(["Date", "Creator", "Type"]))
        return file.getvalue()

    return render


def _axes(height: float = 3.3, width: float = 4.4) -> Axes:
    return Figure((width, height), layout="constrained").subplots()


def _short(name: str, most: int = 24) -> str:
    name = printable(name)
    return name if len(name) <= most else name[: most - 1] + "…"


@_svg
def clusters(patches: list[Patch]) -> Axes:
    axes = _axes()
    if patches:
        x, y, cluster, rows = np.array(sorted(patches, key=lambda patch: -patch.rows)).T
        largest = (260 / np.max([np.ptp(x), np.ptp(y) * 4 / 3, 8])) ** 2 * 1.6
        colours = [PALETTE[number % len(PALETTE)] for number in cluster]
        axes.scatter(x, y, largest * (rows / rows.max()) ** 0.7, colours, alpha=0.8, linewidths=0)
    else:
        axes.text(0.5, 0.5, "Too few rows to draw", ha="center", transform=axes.transAxes)
    axes.margins(0.08)
    axes.set_aspect("equal", "datalim")
    axes.set_axis_off()
    return axes


@_svg
def attack_curve(attack: KnownRows, limit: float) -> Axes:
    axes, known = _axes(), [point.known for point in attack.curve]
    lines = [("reidentified", "People found", RED), ("recovered", "Values recovered", BLUE)]
    for name, label, colour in lines:
        rates = [getattr(point, name) for point in attack.curve]
        axes.plot(known, [r.rate for r in rates], "o-", color=colour, label=label, markersize=4)
        low, high = [r.low for r in rates], [r.high for r in rates]
        axes.fill_between(known, low, high, color=colour, alpha=0.15, linewidth=0)
    axes.axhline(limit, color=GREY, linestyle="--", linewidth=1, label="Risk limit")
    axes.set(xscale="log", ylim=(-0.02, 1.03), xlabel="Rows that the attacker already knows")
    axes.set_xticks(known, [f"{count:,}" for count in known])
    axes.xaxis.set_minor_locator(NullLocator())
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.legend(
        loc="lower center", bbox_to_anchor=(0.45, 1), ncols=3, fontsize=8.5, columnspacing=1
    )
    return axes


@_svg
def distortion(by_column: dict[str, float | None]) -> Axes:
    values = sorted((value, name) for name, value in by_column.items() if value is not None)
    if len(values) > COLUMNS_DRAWN:  # The least distorted matter as much as the most.
        values = [values[i] for i in np.linspace(0, len(values) - 1, COLUMNS_DRAWN).astype(int)]
    axes = _axes(0.8 + 0.22 * len(values))
    axes.barh(range(len(values)), [value for value, _ in values], color=BLUE)
    axes.set_yticks(range(len(values)), [_short(name) for _, name in values], fontsize=9)
    axes.set(xlabel="S: variance of the change", xlim=(0, None), ylim=(-0.6, len(values) - 0.4))
    return axes


@_svg
def trade_off(comparison: Comparison) -> Axes:
    axes, limit = _axes(3.8, 4.8), comparison.methods[0].risk.limit
    methods = sorted(comparison.methods, key=lambda method: method.clustering.error_rate)
    floor = max(1 - 1.3 * methods[-1].clustering.error_rate - 0.02, 0)
    # Many methods land on one spot, so the names stand in a column, with lines to their marks.
    for method, height in zip(methods, np.linspace(0.9, 0.1, max(len(methods), 5)), strict=False):
        spot = method.risk.reidentification, 1 - method.clustering.error_rate
        colour, marker = (GREEN, "o") if method.risk.is_acceptable else (RED, "X")
        axes.scatter(*spot, s=45, c=colour, marker=marker, zorder=3)
        line = {"arrowstyle": "-", "color": colour, "alpha": 0.35, "linewidth": 0.8}
        line["relpos"] = (float(spot[0] > 0.45), 0.5)
        style: dict[str, Any] = {"ha": "center", "va": "center", "fontsize": 9, "color": colour}
        place = (0.45, height)
        axes.annotate(_short(method.method), spot, place, "data", "axes fraction", line, **style)
    axes.axvspan(-0.04, limit, color=GREEN, alpha=0.08, linewidth=0)
    axes.axvline(limit, color=GREY, linestyle="--", linewidth=1)
    axes.annotate(" risk limit", (limit, 0.02), xycoords=("data", "axes fraction"), color=GREY)
    if best := comparison.best:
        axes.set_title(f"Best safe method: {_short(best.method, 30)}", color=GREEN, fontsize=10)
    axes.set(
        xlim=(-0.04, 1.04), ylim=(floor, 1 + (1 - floor) / 20), xlabel="Risk of re-identification"
    )
    axes.set_ylabel("People who stay in their cluster")
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(PercentFormatter(1))
    return axes
