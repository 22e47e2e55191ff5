"""Small invented tables with awkward columns. `truth` holds the three clusters to be found."""

import numpy as np
import pandas as pd

ROWS = 9_000
rng = np.random.default_rng(0)
truth = rng.integers(3, size=ROWS)


def people(**columns: object) -> pd.DataFrame:
    return pd.DataFrame({"customer_id": 1_000 + 7 * np.arange(ROWS), "truth": truth, **columns})


def signal(*centres: float, spread: float) -> np.ndarray:
    return np.array(centres)[truth] + rng.normal(0, spread, ROWS)


def plain(**columns: object) -> pd.DataFrame:
    age, spend = signal(25, 43, 61, spread=3).round(), signal(200, 900, 500, spread=50)
    return people(age=age, spend=spend, **columns)


def days() -> pd.Series:
    return pd.Series(
        np.datetime64("2015-01-01") + signal(200, 1200, 2200, spread=90).astype("m8[D]")
    )


def emails(who: np.ndarray) -> np.ndarray:
    return np.array([f"u{number}@example.org" for number in who], object)


def share(rate: float) -> np.ndarray:
    return rng.random(ROWS) < rate


def cases() -> dict[str, pd.DataFrame]:
    fifty = np.arange(1_500) // 30
    heavy = np.append(np.arange(3_000), np.repeat(np.arange(20), 30))
    answers = {f"q{i}": signal(*np.roll([2, 5, 8], i), spread=0.6).round() for i in range(4)}
    parts = rng.random((3, ROWS, 4))
    totals = (parts / parts.sum(axis=2, keepdims=True)).sum(axis=2)
    first_of_month = pd.to_datetime(
        {"year": 2015 + 3 * truth, "month": rng.integers(1, 13, ROWS), "day": 1}
    )
    return {
        "keyed_by_email": plain()[["age", "spend"]].iloc[fifty].assign(email=emails(fifty)),
        "few_heavy_people": plain().iloc[heavy].assign(email=emails(heavy)).drop(columns="truth"),
        "one_rare_flag": plain(deceased=np.arange(ROWS) == 17),
        "amounts_as_text": people(
            total=np.where(
                share(0.01), " ", signal(900, 2900, 4900, spread=150).round(2).astype(str)
            ),
            fee=signal(300, 100, 500, spread=20).astype(int).astype(str),
        ),
        "dates_as_text": people(
            joined=days().dt.strftime("%Y-%m-%d"), seen=days().astype(str) + "T08:30:00Z"
        ),
        "ambiguous_dates": plain(joined=first_of_month.dt.strftime("%d/%m/%Y")),
        "missing_codes": people(
            **{
                name: np.where(share(0.08), rng.choice([-997, -998], ROWS), x)
                for name, x in answers.items()
            }
        ),
        "open_ended_dates": plain(valid_to=days().mask(share(0.15), np.datetime64("9999-12-31"))),
        "skewed_amounts": people(
            **{name: np.exp(signal(2, 5, 8, spread=0.7)).round(2) for name in ("food", "rent")}
        ),
        "row_numbers": plain(
            **{name: rng.permutation(ROWS) for name in ("RowNumber", "SEQN", "PHONEID", "index")}
        ),
        "blank_emails": plain(contact=np.where(share(0.3), "", emails(np.arange(ROWS)))),
        "coded_categories": plain(
            education_id=np.where(share(0.9), np.array([7, 2, 4])[truth], 9),
            zip=np.array(["02134", "94110", "10001"])[truth],
        ).drop(columns="customer_id"),
        "rounding_noise": plain(**{f"total{i}": total for i, total in enumerate(totals)}),
        "other_types": people(
            tenure=days() - pd.Timestamp("2014-01-01"),
            plan=np.array([b"basic", b"plus", b"pro"], object)[truth],
            band=pd.arrays.IntervalArray.from_breaks([0, 35, 52, 99])[truth],
            cohort=pd.period_range("2020-01", periods=3, freq="M")[truth],
        ),
        "range_index": plain()
        .drop(columns="customer_id")
        .set_index(pd.RangeIndex(1, ROWS + 1, name="customer_id")),
    }


CASES = cases()
