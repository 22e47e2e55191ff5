"""The default: a table like the source, drawn from a model that is private for each person."""

from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa

from ppdm_dask.attacks import Audit
from ppdm_dask.columns.kinds import Kind, Number, Shares
from ppdm_dask.columns.profile import Profile, Profiler
from ppdm_dask.columns.roles import unnamed
from ppdm_dask.encoding import choose_encoding, followed
from ppdm_dask.errors import InputError, RunError, is_store_failure
from ppdm_dask.job import Job
from ppdm_dask.keys.ledger import Entry
from ppdm_dask.keys.pseudonyms import Tokens
from ppdm_dask.location import Location
from ppdm_dask.measures import Distortion
from ppdm_dask.measures.fidelity import Tables
from ppdm_dask.measures.quality import Preview, classes_of
from ppdm_dask.mechanisms.description import Description
from ppdm_dask.mechanisms.guarantee import Guarantee, Risk
from ppdm_dask.mechanisms.mechanism import (
    Batch,
    Choices,
    Fitted,
    Written,
    roles_in_release,
    without_empty,
)
from ppdm_dask.mechanisms.recipe import Recipe
from ppdm_dask.mechanisms.synthesis.account import Account
from ppdm_dask.mechanisms.synthesis.describing import describe
from ppdm_dask.mechanisms.synthesis.drawing import Fit, PartWriter
from ppdm_dask.mechanisms.synthesis.notes import manifest_notes
from ppdm_dask.mechanisms.synthesis.spending import Spender, apart
from ppdm_dask.methods.chain import Chain, Matrix, fit_chain
from ppdm_dask.methods.step import Inputs
from ppdm_dask.methods.synthesize import Synthesize
from ppdm_dask.people.dataset import Dataset
from ppdm_dask.people.plan import Plan
from ppdm_dask.planning.planner import Prepared
from ppdm_dask.privacy.accountant import Accountant, Noiseless
from ppdm_dask.privacy.curator import Curator, Walled
from ppdm_dask.privacy.owner import exact_end, raw_sample
from ppdm_dask.publish.output import Role
from ppdm_dask.summary import merge

FEWEST_DRAWN = 4_000  # Rows, to choose an encoding by.
FARTHEST_JUDGED = 2**20  # Widths of the release. One value beyond could overflow the measures.


class Run(NamedTuple):
    """After the pass that samples people."""

    data: Dataset
    batch: Batch
    curator: Curator
    profiles: list[Profile]  # Of each table that has rows.

    @classmethod
    def start(cls, data: Dataset, batch: Batch, accountant: Accountant) -> Run:
        read = [*data.roles.private, *data.roles.keep, *data.person.columns]
        profiler = Profiler(digested=read if batch.ledger else ())
        secret, fewest = batch.fresh.derive("sample"), batch.job.given().get("sample", 0)
        return cls(data, batch, *Curator.take(data, secret, accountant, profiler, fewest))

    @property
    def nulls(self) -> dict[str, int]:
        return merge([{}, *(profile.missing for profile in self.profiles)])

    def content(self, plan: Plan) -> str:
        """A digest of all rows, in the columns that a release is made from. For the ledger."""
        wanted, digests = {*plan.private, *self.data.roles.keep, *self.data.person.columns}, []
        for profile in self.profiles:
            digests += [profile.digests[name] for name in sorted(wanted & profile.digests.keys())]
        return self.batch.secret.tag("content", *digests)


def _stored(batch: Batch, entry: Entry) -> Fit:
    assert batch.ledger
    assert batch.recipe
    return Fit.of(batch.ledger.fit_of(entry), batch.secret, batch.recipe.encoding)


def _sized(kind: Kind, drawn: pa.Table) -> Kind:
    """Its usual size tells whether a later batch's 1,250 is one or a thousand."""
    if not (isinstance(kind, Number) and kind.doubtful):
        return kind
    values = kind.transform(np.asarray(kind.read(drawn[kind.name]), np.float64))
    values = values[~np.isnan(values)]
    return kind.but(mean=values.mean(), deviation=values.std() or 1.0) if len(values) else kind


def _encodes(chain: Chain, job: Job) -> bool:
    return len(chain.steps) > 1 or not job.standardize or job.categories is not None


class Synthetic(Fitted):
    """Only `description` and `preview` look at people, and those are for the owner."""

    is_proven = True

    def __init__(
        self, chain: Chain, run: Run, account: Account, prepared: Prepared, people: Walled, fit: Fit
    ) -> None:
        self.run, self.account, self.people = run, account, people
        batch, self.fit, self.rows = run.batch, fit, fit.rows
        enough = min(batch.job.sample_size(len(fit.synthesizer.schema)), fit.rows)
        self.drawn = fit.first(max(enough, FEWEST_DRAWN))
        if batch.recipe:
            self.prepared, self.recipe = prepared, batch.recipe
        else:
            self.prepared, self.recipe = self._first_recipe(prepared, chain)
        self.chain, self.encoding = self.recipe.chain(), self.recipe.encoding
        if batch.recipe and batch.recipe.encodes:
            self.encoding = followed(self.encoding, self.drawn)
        elif batch.recipe:
            self.encoding = choose_encoding(self.drawn, prepared.private, self.encoding.style)
        self.columns = self._columns()

    @staticmethod
    def check(job: Job) -> None:
        if job.exact_ranks:
            raise InputError(
                "--exact-ranks compares each real row with its released one, and synthesize "
                "releases none. Leave it out, or choose another --method."
            )

    @classmethod
    def of(cls, chain: Chain, data: Dataset, batch: Batch) -> Self:
        """Sample people, fit a model to noisy answers about them, and enter it in the ledger."""
        step, recipe = chain.steps[0], batch.recipe
        assert isinstance(step, Synthesize)
        account = Account.open(batch, step.delta)
        last, accountant = account.last_here, account.accountant()
        if not last:  # Otherwise this may be a retry, which is free.
            account.check_affordable()
        run = Run.start(data, batch, accountant)
        if recipe and last and last.content == run.content(recipe.plan):
            fit = _stored(batch, last)
            people = run.curator.summarised(recipe.plan, lambda _: fit.day)
            return cls(chain, run, account.retrying(last), recipe.prepared(data.roles), people, fit)

        account.check_affordable()
        spender = Spender(data.request, batch.job, recipe, account.budget)
        first = _stored(batch, account.earlier[0]).synthesizer if recipe else None
        try:
            prepared, people = spender.prepare(run.curator)
            prepared, synthesizer = spender.fit(prepared, people, step.groups, first)
            stored = {
                "name": batch.fresh.tag("batch", accountant.batch),
                "rows": batch.job.rows or round(people.wall.people / people.rate),
                "day": people.day,
                "model": synthesizer.pack(),
            }
            fitted = cls(chain, run, account, prepared, people, Fit.of(stored, batch.secret, None))
        except Exception as error:  # That nothing appears is an answer too, unless a store failed.
            if not (isinstance(error, RunError) or is_store_failure(error)):
                account.record(accountant.spent, "", None)
            raise
        if prepared.plan.has_time and data.roles.pseudonym:  # For `link`, which moves the day on.
            stored["end"] = exact_end(data, prepared.plan, people)
        account.record(account.spent, run.content(fitted.recipe.plan), stored)
        return fitted

    @staticmethod
    def choose(chain: Chain, data: Dataset, batch: Batch) -> Choices:
        """As a release and then `cluster` would, but from the real rows: these are the owner's."""
        run = Run.start(data, batch, Noiseless())
        prepared, people = Spender(data.request, batch.job, None, None).prepare(run.curator)
        sample = raw_sample(people)
        encoding = choose_encoding(sample.rows, prepared.private, batch.style(chain))
        prepared, encoding = without_empty(prepared, encoding, sample.rows, sample.rate)
        encodes = _encodes(chain, batch.job)
        description = describe(data, prepared, people, run.nulls, encoding, encodes)
        return Choices(prepared.plan, encoding, description)

    def _first_recipe(self, prepared: Prepared, chain: Chain) -> tuple[Prepared, Recipe]:
        """The encoder and the steps see drawn rows only, so the proof carries over to them."""
        batch, seed = self.run.batch, self.fit.seed
        style, encodes = batch.style(chain), _encodes(chain, batch.job)
        encoding = choose_encoding(self.drawn, prepared.private, style)
        if encodes and (left_out := unnamed(encoding.columns)):
            prepared, encoding = prepared.without(left_out), encoding.without(left_out)
        if not any(kind.varies or getattr(kind, "blank", 0) for kind in encoding.columns):
            raise prepared.roles.nothing_to_cluster()
        needs_rows = any(step.needs for step in chain.steps)
        rows = encoding.encode(
            self.fit.first(min(batch.job.sample, self.rows)) if needs_rows else self.drawn[:1]
        )
        fit_chain(chain, Matrix(rows, seed), Inputs(encoding.names, *encoding.units), seed)
        kinds = [_sized(kind, self.drawn) for kind in prepared.kinds]
        summarised = {kind.name for table in prepared.plan.tables for kind in table.kinds}
        absent = {*summarised, *prepared.roles.left_out}
        order = [name for name in self.run.data.schema.names if name not in absent]
        recipe = Recipe.of(self.run.data, prepared, encoding, chain)
        drawing = {"kinds": kinds, "encodes": encodes, "order": order}
        return prepared, recipe.model_copy(update=drawing)

    def _columns(self) -> dict[str, Role]:
        """In the source's order, with what summaries make last, unless they are encoded."""
        roles, encoding = self.prepared.roles, self.encoding
        if self.recipe.encodes:
            return roles_in_release(
                roles, encoding.in_file_order(self.chain.output_names(encoding.names))
            )
        drawn = [name for name in self.fit.synthesizer.schema.names if name not in roles.keep]
        columns = roles_in_release(roles, drawn)
        return {name: columns[name] for name in [*self.recipe.order, *columns] if name in columns}

    @cached_property
    def description(self) -> Description:  # type: ignore[override]
        run, first = self.run, self.run.batch.recipe
        return describe(
            run.data,
            self.prepared,
            self.people,
            run.nulls,
            self.encoding,
            self.recipe.encodes,
            self.fit.synthesizer.named,
            first.encoding if first else None,
        )

    def preview(self) -> Preview:
        job, label = self.run.batch.job, self.prepared.roles.label
        sample = raw_sample(self.people)
        rows = sample.first(job.sample_size(len(self.encoding.names))).rows
        drawn = self.encoding.encode(self.drawn[: min(len(rows), self.rows)])
        released = self.chain.apply(drawn, self.fit.seed.rng("preview"))
        classes = classes_of(rows[label]) if label else None
        reach = FARTHEST_JUDGED * np.ptp(drawn, axis=0).max()
        original = self.encoding.encode(rows).clip(drawn.min(0) - reach, drawn.max(0) + reach)
        everyone = round(len(sample.people) / sample.rate)
        preview = Preview(original, released, classes, everyone, drawn, tables=self.tables())
        return preview.without_outliers()

    def tables(self) -> Tables:
        real, kinds = raw_sample(self.people).rows, self.prepared.kinds
        for shares in (kind for kind in kinds if isinstance(kind, Shares)):
            real = shares.split(real)
        return Tables(real, self.drawn[: self.rows], apart(kinds))

    def guarantee(self) -> Guarantee:
        data, smallest = self.run.data, int(self.fit.synthesizer.smallest_group)
        risk = Risk(
            None,
            self.run.batch.job.max_risk,
            f"no row is anyone's, and the smallest noisy group has {smallest:,} people",
            "noisy counts",
            smallest,
            str(data.person) or None,
            data.census.rows_per_person,
            Audit.not_run("no released row belongs to anyone, and the proof bounds every attack"),
        )
        return Guarantee(risk, self.account.privacy(risk.person))

    def distortion(self) -> Distortion:
        return Distortion.undefined_because("no released row is paired with a real one")

    def write(self, folder: Location) -> Written:
        recipe, tokens = self.recipe, Tokens.of(self.run.batch.secret)
        encoding = self.encoding if recipe.encodes else None
        writer = PartWriter(
            self.fit, [*self.columns], recipe.pseudonym, tokens, encoding, self.chain, folder
        )
        parts = self.run.data.source.runner.reduce("Writing", writer, writer.parts())
        notes = manifest_notes(self.fit, recipe, encoding, self.account, self.guarantee().privacy)
        return Written(parts, self.columns, notes)
