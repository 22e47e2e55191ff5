"""From a table of tokens and labels to examples: the labelled rows, drawn again from the ledger."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from ppdm_dask.arrow import coded
from ppdm_dask.errors import InputError
from ppdm_dask.keys.pseudonyms import Tokens
from ppdm_dask.linking.columns import Column
from ppdm_dask.linking.labels import LABEL, Labels, labelled_rows, no_labels, one_label_each
from ppdm_dask.linking.learning import UNLABELLED
from ppdm_dask.linking.portraits import check_label_count
from ppdm_dask.linking.rules import Examples, Form, boosting, plain, regression, tree
from ppdm_dask.mechanisms import Batch
from ppdm_dask.mechanisms.synthesis.drawing import Fit
from ppdm_dask.sources import Block
from ppdm_dask.summary import Array

MOST_ROWS, MOST_CELLS = 24_000, 3_000_000  # To learn from.
FEWEST_ROWS = 5  # Of a label. One that has fewer is taken for a slip.
UNLABELLED_EACH = 10  # For each labelled row, at most.
DRAWN_ROWS = 10_000

FEWEST = 20  # Rows, to tell anything by.
MISSED = 0.01  # Of a label's rows, the share that may score as low as rows outside it.
EVIDENT = 5  # Times as many rows as chance would put there.
NEARLY_ALL = 0.75  # If so many of the other rows have a label, the rest are a blurred border.
FOLDS, MOST_TAUGHT = 2, 5_000


@dataclass(frozen=True, repr=False)
class _Chosen:
    """For each label, its lowest-numbered rows. Rows are independent, so they are a fair sample."""

    rows: dict[Any, Array]  # Pairs of a row's number and its batch's place in the ledger.
    counts: dict[Any, int]
    strangers: int

    def __add__(self, other: _Chosen) -> _Chosen:
        labels = self.rows | other.rows
        check_label_count(len(labels))
        both = {k: [side.rows[k] for side in (self, other) if k in side.rows] for k in labels}
        most = _most_of_each(len(labels))
        rows = {label: _lowest(np.vstack(pieces), most) for label, pieces in both.items()}
        counts = {k: self.counts.get(k, 0) + other.counts.get(k, 0) for k in labels}
        return _Chosen(rows, counts, self.strangers + other.strangers)


def _most_of_each(labels: int, rows: int = MOST_ROWS) -> int:
    return max(rows // max(labels, 2), 4 * FEWEST_ROWS)


def _lowest(pairs: Array, most: int) -> Array:
    if len(pairs) <= most:
        return pairs
    return np.asarray(pairs[pairs[:, 0] <= np.partition(pairs[:, 0], most)[most]])


def _choose(tokens: Tokens, batches: Array, block: Block) -> _Chosen:
    table = labelled_rows(block)
    if not len(table):
        return _Chosen({}, {}, 0)
    batch, row = tokens.open(table.column(0))
    place = batches.searchsorted(batch).clip(max=len(batches) - 1)
    is_ours = batches[place] == batch
    names, label = coded(table.column(1).filter(is_ours))
    check_label_count(len(names))
    pairs = np.column_stack([row.astype(np.int64), place])[is_ours]
    counts = np.bincount(label, minlength=len(names))
    pieces = np.split(
        pairs[np.argsort(label.astype(np.int16), kind="stable")], counts.cumsum()[:-1]
    )
    keys, most = names.to_pylist(), _most_of_each(len(names))
    rows = {key: _lowest(piece, most) for key, piece in zip(keys, pieces, strict=False)}
    return _Chosen(rows, dict(zip(keys, counts.tolist(), strict=True)), int((~is_ours).sum()))


@dataclass(frozen=True, repr=False)
class Labelled:
    """Some of the rows of each label, and the fits that they were drawn from."""

    names: list[Any]  # Of the labels, in the order of their codes.
    sizes: Array  # The rows that each has in all.
    rows: pa.Table  # Their number, their batch's place and their label's code.
    horizon: float  # Below this number, every labelled row is among them.
    fits: dict[int, Fit]  # By place.
    ends: dict[int, int]  # For each, the exact day on which its source's events ended.
    strangers: int
    conflicts: int

    @classmethod
    def read(cls, labels: Labels, batch: Batch) -> Labelled:
        assert batch.ledger
        assert batch.recipe
        entries = sorted((e for e in batch.ledger.entries() if e.batch), key=lambda e: str(e.batch))
        batches = np.array([int(str(entry.batch), 16) for entry in entries], np.uint64)
        visit = partial(_choose, Tokens.of(batch.secret), batches)
        chosen = labels.table.reduce("Reading labels", labels.columns, visit)
        if not chosen or not (chosen.rows or chosen.strangers):
            raise no_labels()
        if not chosen.rows:
            raise InputError(
                "No token in the labels is from a batch in this key's ledger. "
                "Check that the key is the one that made the release."
            )
        names = sorted(chosen.rows)
        pieces = [chosen.rows[name] for name in names]
        taken = np.array([len(piece) for piece in pieces])
        given = np.array([chosen.counts[name] for name in names])
        row, place = np.vstack(pieces).T.copy()
        codes = np.arange(len(names)).repeat(taken)
        rows, conflicts = one_label_each(pa.table({"row": row, "place": place, LABEL: codes}))
        distinct = np.bincount(rows[LABEL].to_numpy(), minlength=len(names))
        cuts = [pieces[code][:, 0].max() for code in np.flatnonzero(taken < given)]
        stored = {at: batch.ledger.fit_of(entries[at]) for at in np.unique(place).tolist()}
        fits = {at: Fit.of(own, batch.secret, batch.recipe.encoding) for at, own in stored.items()}
        ends = {at: own.get("end", own["day"]) for at, own in stored.items()}  # Older ones lack it.
        sizes, horizon = given * distinct // taken, min(cuts, default=np.inf)
        return cls(names, sizes, rows, horizon, fits, ends, chosen.strangers, conflicts)

    def day(self, end: int) -> int:
        """The release's, moved on by as much as the events' `end` has moved since."""
        return max(fit.day + max(end - self.ends[at], 0) for at, fit in self.fits.items())

    def drawn(self) -> pa.Table:
        """A sample of the labelled batches, whether its rows have a label or not."""
        each = DRAWN_ROWS // len(self.fits) + 1
        return pa.concat_tables(fit.first(each) for fit in self.fits.values())

    def examples(self, columns: Sequence[Column], rng: np.random.Generator) -> Examples:
        """In random order, and with some of the rows that have no label."""
        if self.sizes.max() < FEWEST_ROWS:
            raise InputError(
                f"No label has {FEWEST_ROWS} rows, which is too few to learn from. "
                "Label more rows, or check --label-column."
            )
        row, place, codes = (column.to_numpy() for column in self.rows.columns)
        weights = self.sizes[codes] / np.bincount(codes)[codes]
        tables, labels, shares = [], [], []
        for at, fit in self.fits.items():
            own = (place == at) & (self.sizes[codes] >= FEWEST_ROWS)
            others, weight = self._unlabelled(fit, row[place == at], weights[place == at].sum())
            if own.any() or len(others):
                tables.append(fit.at(np.r_[row[own], others]))
                labels += [codes[own], np.full(len(others), UNLABELLED)]
                shares += [weights[own], np.full(len(others), weight)]
        table = pa.concat_tables(tables)
        values = {column.name: column.read(table) for column in columns}
        examples = Examples(values, np.concatenate(labels), np.concatenate(shares))
        width = sum(1 for _ in plain(columns, values))
        return examples.take(
            rng.permutation(len(table))[: max(MOST_CELLS // width, MOST_ROWS // 4)]
        )

    def _unlabelled(self, fit: Fit, labelled: Array, size: float) -> tuple[Array, float]:
        """The first of a batch's rows with no label, and how many each stands for."""
        end = int(min(self.horizon, fit.rows))
        most = min(UNLABELLED_EACH * len(labelled), MOST_ROWS // 2 // len(self.fits))
        rows = np.setdiff1d(np.arange(min(end, len(labelled) + most)), labelled)[:most]
        seen = np.count_nonzero(labelled < end)
        in_all = (end - seen) * size / seen if seen else fit.rows
        return rows, in_all / max(len(rows), 1)


def without_gaps(columns: Sequence[Column], examples: Examples) -> Examples:
    """Without the unlabelled rows that lie among labelled ones. Those take over their weight.

    The rest were left out on purpose, as when only one segment was sent back. To tell them apart, a
    classifier scores how likely each row is to have a label.
    """
    has_label, weights = examples.labels != UNLABELLED, examples.weights
    is_outside = np.zeros(len(weights), bool)
    if min(has_label.sum(), (~has_label).sum()) >= FEWEST:
        forms = (Form(classifier, plain, columns) for classifier in (tree, regression, boosting))
        is_outside = max((_outside(form, examples) for form in forms), key=np.sum)
    share = weights[has_label].sum() / weights[~is_outside].sum()
    if is_outside.any() and share > NEARLY_ALL:
        return examples
    # A single label for rows that nothing sets apart is no sample of everyone's labels.
    if not is_outside.any() and not np.ptp(examples.labels[has_label]) and share < NEARLY_ALL:
        return examples
    weighted = examples._replace(weights=np.where(has_label, weights / share, weights))
    return weighted.take(has_label | is_outside)


def _outside(form: Form, examples: Examples) -> Array:
    """The unlabelled rows that score below the rows of every label, if they are evidently many."""
    has_label = examples.labels != UNLABELLED
    scores = _scores(
        form, Examples(examples.values, has_label.astype(np.intp), np.ones(len(has_label)))
    )
    labels, counts = np.unique_counts(examples.labels[has_label])
    groups = [has_label, *(examples.labels == label for label in labels[counts >= FEWEST])]
    is_low = scores < min(np.quantile(scores[own], MISSED) for own in groups)
    by_chance = max((is_low[own].sum() + 1) / own.sum() for own in groups)
    is_outside = is_low & ~has_label
    is_evident = is_outside.sum() >= max(EVIDENT * by_chance * (~has_label).sum(), FEWEST)
    return np.asarray(is_outside & is_evident)


def _scores(form: Form, examples: Examples) -> Array:
    """Each row's chance of the label 1, by a rule that hasn't seen it."""
    fold, scores = np.arange(len(examples.labels)) % FOLDS, np.empty(len(examples.labels))
    for number in range(FOLDS):
        rule = form.fit(examples.take(np.flatnonzero(fold != number)[:MOST_TAUGHT]))
        held = rule.matrix(examples.take(fold == number).values)
        scores[fold == number] = rule.model.predict_proba(held)[:, -1]
    return scores
