"""Results on the terminal. Every string goes in as text, and never as markup."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from ppdm_dask.errors import printable
from ppdm_dask.measures.differences import MEASURES, SAMPLE
from ppdm_dask.report.model import (
    Assessment,
    Comparison,
    Inspection,
    Labelling,
    Linkage,
    Report,
    Result,
)
from ppdm_dask.report.wording import figure, percent, verdict

CLUSTERS_ACROSS = 4


class _Console(Console):
    def on_broken_pipe(self) -> None:
        with suppress(SystemExit):  # `| head` must not change the exit status of a finished run.
            super().on_broken_pipe()


def show(result: Result) -> None:
    match result:
        case Report():
            _release(result)
        case Comparison():
            _comparison(result)
        case Inspection():
            _inspection(result)
        case Labelling():
            _say(f"Labelled {result.rows:,} rows, from a sample of {result.sampled:,}.")
            if len(result.sizes) < result.clusters:
                _say(f"The release has too few distinct rows for {result.clusters} clusters.")
            _table(["cluster", "rows"], ([k, f"{n:,}"] for k, n in result.sizes.items()), text=1)
        case Linkage():
            _linkage(result)


def _release(report: Report) -> None:
    risk, quality, distortion = report.risk, report.clustering, report.distortion
    _say(verdict(report), "bold")
    if not (risk and quality and distortion):
        return
    clusters = (
        f"{quality.clusters} ({quality.clusters_from}): error rate {percent(quality.error_rate)}, "
        f"ME {quality.misclassification:.3f}, ARI {quality.ari:z.3f}, "
        f"excess cost {percent(quality.excess_cost)}"
    )
    if quality.accuracy is not None:
        was = percent(quality.original_accuracy)
        clusters += f", accuracy {percent(quality.accuracy)} (original: {was})"
    measures = ", ".join(f"{name} {_measure(report, name)}" for name in distortion.basis)
    columns = report.columns
    drifted = sorted((c for c in columns if c.drift is not None), key=lambda c: -(c.drift or 0))
    lines = {
        "Rows": f"{report.rows:,}" + (f" in {report.destination}" if report.published else ""),
        "Method": report.method,
        "Risk": f"{percent(risk.reidentification)} ({risk.basis}): {risk.reason}",
        "People": f"told apart by {risk.person}"
        if risk.person
        else "each row is taken for a person",
        "Chosen": _some(f"{c.name} ({c.choice})" for c in columns if c.choice),
        "Clusters": f"{clusters} ({quality.basis})",
        "Distortion": measures or f"n/a: {distortion.undefined['S']}",
        "Left out": _some(f"{c.name} ({c.note})" for c in columns if c.role == "left out"),
        "Filled": _some(
            f"{c.name} {c.missing:,}" for c in columns if c.missing and c.role == "private"
        ),
        "Pooled": _some(f"{c.name} ({c.note})" for c in columns if c.pooled > report.rows / 10),
        "Clipped": _some(f"{c.name} {c.clipped:,}" for c in columns if c.clipped),
        "Drift": _some(
            f"at most {c.drift:.2f} standard deviations, in {c.name}" for c in drifted[:1]
        ),
    }
    for title, line in lines.items():
        if line:
            _say(f"  {title:<11}{line}")


def _comparison(comparison: Comparison) -> None:
    first = comparison.methods[0].clustering
    scored = first.accuracy is not None
    header = ["method", "safe", "risk", "excess", "error", "ME", "ARI", *["accuracy"] * scored]

    def row(method: Assessment) -> list[str]:
        quality = method.clustering
        return [
            method.method,
            "yes" if method.risk.is_acceptable else "no",
            *map(percent, [method.risk.reidentification, quality.excess_cost, quality.error_rate]),
            f"{quality.misclassification:.3f}",
            f"{quality.ari:z.3f}",
            *[percent(quality.accuracy)] * scored,
            *(_measure(method, name) for name in shown),
        ]

    shown = [m for m in MEASURES if any(m in each.distortion.basis for each in comparison.methods)]
    _table([*header, *shown], map(row, comparison.methods), text=2)
    _say(
        f"{comparison.rows:,} rows; {first.clusters} clusters ({first.clusters_from}) judged on "
        f"{first.rows:,}. Two runs on the original differ on {percent(first.rerun_error_rate)}."
    )
    for method, reason in comparison.skipped.items():
        _say(f"Skipped {method}: {reason}")
    _say(verdict(comparison), "bold")


def _inspection(inspection: Inspection) -> None:
    _say(f"{inspection.rows:,} rows in {inspection.files:,} file(s).")
    rows = ([c.name, c.type, c.role, c.note, f"{c.missing:,}"] for c in inspection.columns)
    _table(["column", "type", "role", "note", "missing"], rows, text=4)
    if inspection.person:
        rate = f"{inspection.rows_per_person:,.2f} rows each"
        _say(f"People are told apart by {inspection.person}: {rate}.")


def _linkage(linkage: Linkage) -> None:
    _say(f"Linked {linkage.rows:,} rows.")
    notes = {
        "source rows have no label": linkage.unlabelled_rows,
        "labelled people aren't in the source": linkage.unknown_pseudonyms,
        "people had several labels, and got their commonest": linkage.conflicting_labels,
    }
    for note, count in notes.items():
        if count:
            _say(f"{count:,} {note}.")
    for start in range(0, len(linkage.clusters), CLUSTERS_ACROSS):
        some = linkage.clusters[start : start + CLUSTERS_ACROSS]
        rows = [["rows", *(f"{each.size:,}" for each in some)]]
        rows += [[name, *(figure(each.means[name]) for each in some)] for name in some[0].means]
        for name in some[0].commonest:
            tops = (next(iter(each.commonest[name].items()), ("n/a", 0)) for each in some)
            rows.append([name, *(f"{value} {share:.0%}" for value, share in tops)])
        _table(["cluster", *(each.cluster for each in some)], rows, text=1)


def _measure(method: Any, name: str) -> str:
    estimated = method.distortion.basis.get(name) == SAMPLE
    return "~" * estimated + figure(getattr(method.distortion, name))


def _some(items: Iterable[str], most: int = 8) -> str:
    every = list(items)
    return ", ".join(every[:most]) + (f" and {len(every) - most} more" if len(every) > most else "")


def _say(line: str, style: str = "") -> None:
    _Console(soft_wrap=True).print(Text(printable(line), style))


def _table(header: Sequence[object], rows: Iterable[Sequence[object]], text: int) -> None:
    """The first `text` columns are words, and the rest figures. No cell is cut to fit."""
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for index, title in enumerate(header):
        table.add_column(Text(printable(title)), justify="left" if index < text else "right")
    for row in rows:
        table.add_row(*(Text(printable(cell)) for cell in row))
    _Console(width=10_000).print(table)
