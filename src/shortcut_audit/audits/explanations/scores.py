"""Each subject's runs, as rows of the summary, a table of explanations and maps of the change."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from shortcut_audit.audits.explanations import measures
from shortcut_audit.audits.explanations.cases import (
    ORIGINALS,
    REFERENCE,
    REFERENCE_IMAGES,
    reference_rows,
)
from shortcut_audit.audits.explanations.evidence import Evidence
from shortcut_audit.audits.explanations.runs import ClassifierKey, Plan, Run
from shortcut_audit.core.bootstrap import Bootstrap
from shortcut_audit.core.metrics import decisions
from shortcut_audit.core.predictions import probabilities_in
from shortcut_audit.core.summaries import Row, estimate
from shortcut_audit.data.samples import labels_of
from shortcut_audit.generators.validity.realism import Reference, realism_rows

RUN_KEYS = {
    "model": "str",
    "marker": "str",
    "inject_p": "float64",
    "method": "str",
    "cone": "boolean",
    "x0_prediction": "boolean",
    "masked": "boolean",
}
KEYS = RUN_KEYS | dict.fromkeys(["pairs", "source", "target", "oracle"], "str")
# By the start of a metric's name.
UNDEFINED = {
    "confirmed": "no explanation reached its target",
    "diversity": "there is one draw",
    "anatomy": "no changed image has a mask or box",
    "marker": "nothing changed",
    "nearest": "no other group has an image of the target class",
}
ALREADY = "the model gives every image its target already"
GAINS = ("ota", "marker_share")


@dataclass(frozen=True)
class Subject:
    """Cases that it gives the target class from the start count in none of its runs."""

    reader: ClassifierKey
    marker: str | None
    plan: Plan
    evidence: Evidence
    seed: int

    def rows(self) -> Iterator[Row]:
        cases, everything = self.evidence.cases, np.ones(len(self._open), dtype=bool)
        accuracy = {
            oracle.model: self._said(oracle) == cases["label"].to_numpy(np.intp)
            for oracle in self._oracles
        }
        facts = {name: pd.DataFrame({"oracle_accuracy": own}) for name, own in accuracy.items()}
        overall = _mean(facts).assign(already_target=~self._open)
        yield from self._means(self._keys(None), {None: overall} | facts, everything)
        yield from self._means(self._keys(None), {None: cases[["nearest_real_l1"]]}, self._open)
        yield from (self._keys(None) | row for row in (self._recall(), *self._realism(None)))
        for run, tables in self._measures.items():
            yield from self._means(self._keys(run), tables, self._open)
            yield from (self._keys(run) | row for row in self._realism(run))

    def explanations(self) -> pd.DataFrame:
        """A row for each run and case, with the mean over the oracles."""
        cases = self.evidence.cases[["case", "sample_id", "pairs", "source", "target", "draw"]]
        return pd.concat(
            cases.assign(**self._keys(run), run=run.key, already_target=~self._open).join(own[None])
            for run, own in self._measures.items()
        ).astype(RUN_KEYS)

    def maps(self) -> Iterator[tuple[Row, NDArray[np.float32]]]:
        """For each run and target, 2 x H x W: the mean absolute change, and the mean change."""
        evidence, cases = self.evidence, self.evidence.cases
        counts = cases.loc[self._open, "target"].value_counts(sort=False)
        for run in self.plan.runs_of(self.reader):
            sums = np.zeros((len(counts), 2, *evidence.originals.shape[-2:]))
            for own, change in measures.changes(
                cases, evidence.originals, evidence.generated[run.key]
            ):
                both = np.stack([np.abs(change).mean(axis=1), change.mean(axis=1)], axis=1)
                used = self._open[own.index]
                np.add.at(sums, counts.index.get_indexer(own.loc[used, "target"]), both[used])
            for (target, n), total in zip(counts.items(), sums, strict=True):
                yield self._keys(run) | {"target": target, "n": n}, (total / n).astype(np.float32)

    @cached_property
    def _measures(self) -> dict[Run, dict[str | None, pd.DataFrame]]:
        """By run and oracle. No oracle stands for their mean, and for all that needs none."""
        found = {run: self._measure(run) for run in self.plan.runs_of(self.reader)}
        for run in (run for run in found if run.method == "guided"):
            control = found[run._replace(subject=ClassifierKey(self.reader.model, untrained=True))]
            for oracle, own in found[run].items():
                for name in own.columns.intersection(GAINS):
                    own[f"{name}_gain"] = own[name] - control[oracle][name]
        return found

    def _measure(self, run: Run) -> dict[str | None, pd.DataFrame]:
        evidence, cases = self.evidence, self.evidence.cases
        said = evidence.probabilities(run.subject or self.reader, run.key)
        seen = {
            own.model: measures.oracle_measures(cases, said, evidence.probabilities(own, run.key))
            for own in self._oracles
        }
        images = evidence.originals, evidence.generated[run.key]
        parts = [
            measures.subject_measures(cases, said),
            _mean(seen),
            measures.pixel_measures(cases, *images, evidence.masks),
            measures.perceived_measures(evidence, self._oracles, run.key),
        ]
        return {None: pd.concat(parts, axis=1)} | seen

    def _means(
        self, keys: Row, tables: Mapping[str | None, pd.DataFrame], counted: NDArray[np.bool_]
    ) -> Iterator[Row]:
        names = [(oracle, metric) for oracle, table in tables.items() for metric in table]
        values = np.hstack([table.to_numpy(np.float64) for table in tables.values()])
        for level, rows in _levels(self.evidence.cases):
            rows = rows[counted[rows]]
            known, own = ~np.isnan(values[rows]), np.nan_to_num(values[rows])
            sums, shares = np.hsplit(self._bootstrap.mean(np.hstack([own, known]), rows), 2)
            with np.errstate(invalid="ignore"):
                means = (sums / shares).T
            for (oracle, metric), mean, n in zip(names, means, known.sum(axis=0), strict=True):
                why = UNDEFINED.get(metric.partition("_")[0], "") if len(rows) else ALREADY
                yield keys | level | {"oracle": oracle} | estimate(metric, mean, int(n), why)

    def _recall(self) -> Row:
        """The oracles', on held-out real images of the target classes, which count alike."""
        real = reference_rows(self.evidence.samples, self.evidence.cases).query("split != 'train'")
        tables = (
            self.evidence.predictions[f"{oracle.key}/{REFERENCE}"] for oracle in self._oracles
        )
        labels, bootstrap = labels_of(real), Bootstrap(real["group_id"], self.seed)
        right = np.mean([decisions(probabilities_in(t, real)) == labels for t in tables], axis=0)
        members = (np.flatnonzero(labels == label) for label in np.unique(labels))
        means = [bootstrap.mean(right[own], own) for own in members] or [np.array([np.nan])]
        return estimate("oracle_recall", np.mean(means, axis=0), len(real), "no image is held out")

    def _realism(self, run: Run | None) -> Iterator[Row]:
        """Of the first draw, or without a run of as many real images, in the targets' class mix."""
        evidence, cases = self.evidence, self.evidence.cases
        made = cases[self._open & (cases["draw"] == 0)].sort_values("case").head(REFERENCE_IMAGES)
        real = reference_rows(evidence.samples, cases).reset_index(drop=True)
        wanted = real["class_name"].map(made["target"].value_counts()).fillna(0).astype(float)
        alike, trained = real.groupby(["split", "class_name"]), real["split"] == "train"
        shares = (wanted / alike["split"].transform("size"))[trained].to_numpy() / max(len(made), 1)
        judged = made if run else real[~trained & (alike.cumcount() < wanted)]
        groups, theirs = (
            judged["group_id"].to_numpy(),
            evidence.embeddings(self._oracles, REFERENCE),
        )
        for network, own in evidence.embeddings(
            self._oracles, run.key if run else REFERENCE
        ).items():
            like = Reference(theirs[network][trained], real["group_id"][trained].to_numpy(), shares)
            yield from realism_rows(network, own[judged.index], groups, like, self.seed)

    def _keys(self, run: Run | None) -> Row:
        return dict.fromkeys(RUN_KEYS) | run_keys(self.reader, run) | {"marker": self.marker}

    def _said(self, reader: ClassifierKey) -> NDArray[np.intp]:
        return decisions(self.evidence.probabilities(reader, ORIGINALS))

    @cached_property
    def _open(self) -> NDArray[np.bool_]:
        return self._said(self.reader) != self.evidence.cases["target_label"].to_numpy()

    @cached_property
    def _oracles(self) -> list[ClassifierKey]:
        return self.plan.oracles_of(self.reader)

    @cached_property
    def _bootstrap(self) -> Bootstrap:
        return Bootstrap(self.evidence.cases["group_id"], self.seed)


def run_keys(subject: ClassifierKey, run: Run | None) -> Row:
    keys: Row = {"model": subject.model, "inject_p": subject.inject_p}
    if run:
        switches = run.cell._asdict() if run.subject else {"masked": run.cell.masked}
        keys |= {"method": run.method, **switches}
    return keys


def _levels(cases: pd.DataFrame) -> Iterator[tuple[Row, NDArray[np.intp]]]:
    """All cases, then those of each name, each target, and each pair."""
    yield {}, cases.index.to_numpy()
    for keys in (["pairs"], ["target"], ["source", "target"]):
        for values, own in cases.groupby(keys, sort=False):
            yield dict(zip(keys, values, strict=True)), own.index.to_numpy()


def _mean(tables: Mapping[str, pd.DataFrame]) -> pd.DataFrame:
    return pd.concat(tables.values()).groupby(level=0).mean()
