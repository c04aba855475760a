"""All that the case browser's scripts know of the cases, apart from their pictures."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from shortcut_audit.audits.protocol import Context
from shortcut_audit.core.links import CONTRADICTING, FLIPS, LOOK, cases_query
from shortcut_audit.core.tasks import THRESHOLD_TOLERANCE
from shortcut_audit.core.wording import where
from shortcut_audit.data.discovered import MEMBER, OTHER, is_candidate
from shortcut_audit.edits.words import edit_words
from shortcut_audit.report.cards import card_key

Json = dict[str, Any]
SIDES = {MEMBER: "shows it", OTHER: "does not show it"}


@dataclass(frozen=True)
class BrowserData:
    """A view has the cases of one model and task."""

    context: Context
    cases: pd.DataFrame
    # The further pictures, each with its `row`, `model`, `task` and `edit`.
    pictures: pd.DataFrame

    @cached_property
    def shown(self) -> pd.DataFrame:
        cohort = self.context.cohort
        samples = cohort.samples[["sample_id", "path"]].assign(patient=cohort.patients)
        samples = samples.astype("str")
        # With this many texts, `isin` would take ten times as long.
        is_case = pd.Index(self.cases["sample_id"].unique()).get_indexer(samples["sample_id"]) >= 0
        return samples[is_case].fillna("")

    def content(self) -> Json:
        study = self.context.study
        notes = study.discovery.model_dump(include={"names", "disease"})
        notes["disease"] = [name for name in notes["disease"] if name in notes["names"]]
        return {
            "tolerance": THRESHOLD_TOLERANCE,
            "flips": FLIPS,
            "ids": self.shown["sample_id"].tolist(),
            "paths": self.shown["path"].tolist(),
            "patients": self.shown["patient"].tolist(),
            "attributes": list(self._attributes()),
            "views": list(self._views()),
            "notes": notes | {"corrections": [own.model_dump() for own in study.corrections]},
        }

    def _attributes(self) -> Iterator[Json]:
        """The levels are the review's, so that a count here equals the report's."""
        cohort, rows = self.context.cohort.by_unit, self.shown.index
        for name in cohort.attributes:
            yield _coded(name, cohort.levels(name)[rows])
            for number, (kind, levels) in enumerate(cohort.finer_levels(name)):
                # The ends and the single values get a menu only when a finding links to them.
                title = f"{name}, finer {number}" if number else f"{name}, finer"
                yield _coded(title, levels[rows]) | {"hidden": kind != "bin"}

    def _views(self) -> Iterator[Json]:
        tasks = {task.name: task for task in self.context.cohort.tasks}
        keys = [self.cases["model"], self.cases["task"].fillna("")]
        for (model, name), rows in self.cases.groupby(keys, sort=False):
            places = pd.Index(self.shown["sample_id"]).get_indexer(rows["sample_id"])
            mapped = where(self.pictures, model=model, task=name, edit="")["row"]
            yield {
                "model": model,
                "task": name,
                "classes": tasks[name or None].classes,
                "threshold": next(iter(rows["threshold"].dropna()), None),
                "image": places.tolist(),
                "label": rows["label"].fillna(-1).tolist(),
                "score": rows["score"].tolist(),
                "decision": rows["decision"].tolist(),
                "slices": [*self._factors(model, rows), *self._looks(model, name, rows)],
                "edits": _edits(rows["_edited"]),
                "mapped": np.flatnonzero(self.shown.index[places].isin(mapped)).tolist(),
                "findings": self._findings[model, name],
            }

    def _factors(self, model: str, rows: pd.DataFrame) -> Iterator[Json]:
        if "candidates" not in (tables := self.context.result.tables):
            return
        for _, own in where(tables["candidates"], model=model).iterrows():
            if is_candidate(name := own["candidate"]) and name not in self.context.samples:
                about = {"title": f"{name}: {own['description']}", "words": SIDES}
                key = own["key"] if pd.notna(own.get("key")) else None
                yield _coded(name, pd.Categorical(rows[name])) | about | {"key": key}

    def _looks(self, model: str, task: str, rows: pd.DataFrame) -> Iterator[Json]:
        """Of several classes, the looks are those of the class that the finding is about."""
        result, keys = self.context.result, {"model": model, **({"task": task} if task else {})}
        findings = where(result.findings, check="acquisition", **keys)
        for name in findings["class_name"].dropna().head(1):
            looks = where(result.tables["looks"], class_name=name, **keys).set_index("sample_id")
            is_contrary = (looks["chance"] > 0.5) != looks["positive"]
            levels = is_contrary.map({True: CONTRADICTING, False: "their own class"})
            yield _coded(LOOK, pd.Categorical(rows["sample_id"].map(levels)))

    @cached_property
    def _findings(self) -> dict[tuple[str, str], list[Json]]:
        """Lists the problems of each view that have cases, with their place in the report."""
        result, found = self.context.result, defaultdict(list)
        for place, model in enumerate(result.verdicts, 1):
            for number, rows in enumerate(result.causes(model), 1):
                for _, row in rows.iterrows():
                    if query := cases_query(row):
                        about = {"title": f"{number}. {row['title']}", "reason": row["reason"]}
                        about |= {"query": query, "key": card_key(place, number)}
                        found[model, row.fillna("")["task"]].append(about)
        return found


def _edits(versions: pd.Series) -> Json:
    """Lists for each edit the cases that it was given to, and what the model then said."""
    by_edit = defaultdict(list)
    for case, listed in enumerate(versions):
        for own in listed:
            by_edit[own["edit"]].append([case, float(own["score"]), int(own["decision"])])
    return {edit: {"words": edit_words(edit), "versions": own} for edit, own in by_edit.items()}


def _coded(name: str, levels: pd.Categorical) -> Json:
    levels = levels.remove_unused_categories()
    return {"name": name, "levels": levels.categories.tolist(), "codes": levels.codes.tolist()}
