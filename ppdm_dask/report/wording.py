"""Figures and verdicts in words, the same on the terminal and on the page."""

from ppdm_dask.report.model import Assessment, Comparison, Report


def percent(share: float | None) -> str:
    if share is None:
        return "n/a"
    return "<0.1%" if 0 < share < 0.0005 else f"{share:z.1%}"


def figure(value: float | str | None) -> str:
    if value is None or isinstance(value, str):
        return value or "n/a"
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:z.4g}"


def verdict(result: Report | Comparison) -> str:
    if isinstance(result, Report):
        if result.clustering is None:
            return "Not published."
        return f"{'Published' if result.published else 'Not published'}. {_findings(result)}"
    if result.best is None:
        limit = percent(result.methods[0].risk.limit)
        return f"None of these methods keeps the risk within {limit}. Nothing was released."
    return f"The best safe method is {result.best.method}. {_findings(result.best)}"


def _findings(method: Assessment | Report) -> str:
    quality, privacy = method.clustering, method.privacy
    assert quality
    assert privacy
    stay = f"{percent(1 - quality.error_rate)} of people stay in their cluster"
    if quality.rerun_error_rate > 0.02:
        stay += f" (as do {percent(1 - quality.rerun_error_rate)} when the original is reclustered)"
    return (
        f"{privacy.statement} The clusters are {percent(quality.excess_cost)} looser, and {stay}."
    )
