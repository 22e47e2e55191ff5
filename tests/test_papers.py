"""The papers' figures that don't depend on a clustering run, beside ours.

Published figures come from the job. Those written here are ours: where the two differ, and for
measures that the papers don't give.
"""

import pytest
import reproduce_papers as papers

# What we obtain in place of a published figure, to our printed digits.
NOT_AS_PUBLISHED = {
    ("haberman", "hybrid", "S"): "13.5324",
    ("german_credit", "SVD", "S"): "2.0189",
    ("german_credit", "hybrid", "S"): "17.0755",
    ("banknote", "LU", "RP, its way"): "525.45",
    ("banknote", "SVD", "VD"): "1.4907",
    ("glass", "SVD", "VD"): "0.7413",
}
# RP, CP and CK with true ranks. Centred scores have no order of means but that of rounding.
OURS_ALONE = {
    ("banknote", "LU"): ["558.265", "2.000", "0.000"],
    ("banknote", "SVD"): ["450.325", "1.600", "0.000"],
    ("banknote", "PCA"): ["377.381", None, None],
    ("glass", "LU"): ["59.923", "1.636", "0.273"],
    ("glass", "SVD"): ["52.204", "2.909", "0.364"],
    ("glass", "PCA"): ["59.144", None, None],
}


def printed(text, units=1.0):
    """Within one unit of the last digit, as the papers cut digits off as often as they round."""
    return text and pytest.approx(float(text), abs=units * 10.0 ** -len(text.partition(".")[2]))


def check(figure, expected):
    if ours := NOT_AS_PUBLISHED.get(figure[:3]):
        assert figure.obtained == expected(ours) != figure.published, figure
    else:
        assert figure.obtained == expected(str(figure.published)), figure


def test_the_hybrid_paper(data):
    figures = [figure for figure in papers.hybrid_paper(data / "uci") if figure.measure == "S"]
    assert len(figures) == 9
    for figure in figures:
        check(figure, lambda text: printed(f"{float(text):.4f}", units=0.5))


def test_the_lu_paper(data):
    figures = {figure[:3]: figure for figure in papers.lu_paper(data / "uci")}
    for case, ours in OURS_ALONE.items():
        for measure in ("VD", "RP, its way", "RK, its way"):
            check(figures[*case, measure], printed)
        obtained = [figures[*case, measure].obtained for measure in ("RP", "CP", "CK")]
        assert obtained == list(map(printed, ours))


def test_the_job_prints_every_paper(data, monkeypatch, capsys):
    monkeypatch.setattr(papers, "FUZZY", {"pima": papers.FUZZY["pima"]})
    monkeypatch.setattr("sys.argv", ["reproduce_papers.py", str(data), "--seeds", "1"])
    papers.main()
    output = capsys.readouterr().out
    assert all(word in output for word in ("13.5327", "13.5324", "error rate", "gaussian"))
