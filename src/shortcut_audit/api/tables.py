"""The calls on a frame of scores."""

import hashlib
from collections import Counter
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from types import SimpleNamespace
from typing import Any, Self

import numpy as np
import pandas as pd
from pandas.api.types import is_list_like

from shortcut_audit.api.calls import (
    CallRecord,
    ScoredCall,
    aggregate_of,
    further_arguments,
    model_audits,
    require_auditable,
    run_audits,
    study_of,
)
from shortcut_audit.api.cohorts import Labelling, as_list, leaks
from shortcut_audit.audits.compare.audit import CompareAudit
from shortcut_audit.audits.compare.steps import compare_models
from shortcut_audit.audits.gate.criteria import ACCEPTED
from shortcut_audit.audits.gate.results import Differences
from shortcut_audit.audits.protocol import Context
from shortcut_audit.audits.registry import audit_class, checks_of, sections_of
from shortcut_audit.audits.review.missing_labels import MISSING_LABELS
from shortcut_audit.core.errors import AuditError, listing
from shortcut_audit.core.findings import Unexamined, ranked, unexamined_table
from shortcut_audit.core.metrics import Floats, Mask
from shortcut_audit.core.predictions import CLEAN
from shortcut_audit.core.results import AuditResult
from shortcut_audit.core.wording import where
from shortcut_audit.data.cohort import Cohort
from shortcut_audit.data.config.dataset import Aggregate
from shortcut_audit.data.corrections import corrected
from shortcut_audit.data.duplicates import repeated_rows, score_hashes
from shortcut_audit.data.frames import GivenColumns, as_frame, attribute_of, named_column
from shortcut_audit.data.samples import has_label
from shortcut_audit.models.adapter import OutputAdapter
from shortcut_audit.models.classifier import Classifier
from shortcut_audit.models.external.config import ExternalModel, OutputSpec
from shortcut_audit.models.external.tables import score_cells
from shortcut_audit.report.page import section_page
from shortcut_audit.study.schema import Study
from shortcut_audit.study.verdicts import joined

ONLY_COMPARED = Unexamined(
    "Whether either model is good enough: they were only compared with each other.",
    "Give the new model's scores to `audit_predictions`.",
)
COMPARED = {
    "fail": "is worse than the one that it is compared with",
    "inconclusive": "is not shown to be worse, but these images cannot rule that out",
    "pass": "loses nothing that matters against the one that it is compared with",
}


@dataclass(frozen=True)
class ScoreTable:
    """A caller's frame, with the names of its columns. A list of labels makes several tasks."""

    frame: pd.DataFrame
    label: Any
    # Each model's columns, in a list for each member of an ensemble.
    scores: Sequence[list[list[Hashable]]]
    attributes: list[Hashable]
    group: Hashable | None
    classes: list[Any]
    unit: list[Hashable]
    aggregate: Aggregate | None

    @classmethod
    def of(cls, call: SimpleNamespace, name: str, *scores: Any) -> Self:
        """Reads the frame of this `name`, with the `call`'s arguments of `audit_predictions`."""
        table = cls(
            with_attributes(required_frame(call, name), call.attributes),
            call.label,
            list(map(_members_in, scores)),
            as_list(call.attributes),
            call.group,
            as_list(call.classes),
            as_list(call.unit),
            aggregate_of(call),
        )
        table._require_names()
        return table

    @property
    def units(self) -> list[pd.Series]:
        return [named_column(self.frame, name) for name in self.unit]

    @property
    def tasks(self) -> list[Hashable]:
        return list(self.label) if is_list_like(self.label) else []

    @property
    def labels(self) -> list[Hashable]:
        return self.tasks or [self.label]

    @property
    def patients(self) -> pd.Series:
        if self.group is None:
            return pd.Series(index=self.frame.index, dtype="str")
        return named_column(self.frame, self.group)

    def study(self, call: SimpleNamespace, *models: dict[str, Any], **sections: Any) -> Study:
        kinds = {name: audit_class(name) for name in model_audits()}
        names = [name for name, own in kinds.items() if not (own.needs_images or own.reads_images)]
        tables = [own | {"is_table": True} for own in models]
        study = study_of(call, self.tasks, tables, audits=names, **sections)
        # A column's name need not be one that a study could give an attribute.
        return _with_attributes(study, list(map(str, self.attributes)))

    def read(self, study: Study) -> tuple[Cohort, list[Classifier]]:
        """Returns the cohort, and a verified classifier for each of the study's models."""
        labelling, first = self._labelling(study), self.scores[0][0]
        cohort = labelling.cohort(_names(first), len(first), np.arange(len(self.frame)))
        cohort = corrected(cohort, study.corrections)
        classifiers, is_labelled = [], has_label(cohort.samples).to_numpy()
        stated, needed = labelling.stated(cohort), [cohort.labels(own) >= 0 for own in cohort.tasks]
        for model, columns in zip(study.external, self.scores, strict=True):
            adapter, outputs = self.outputs(model, columns, cohort, stated, needed)
            rows = np.flatnonzero(is_labelled | ~np.isnan(outputs).any(axis=1))
            verified = Classifier.verify(model, adapter, outputs[rows], rows, cohort)
            classifiers.append(replace(verified, threshold=model.threshold))
        scores = pd.DataFrame(np.column_stack([own.scores for own in classifiers]))
        duplicates = repeated_rows(cohort.samples, score_hashes(scores))
        return replace(cohort, duplicates=duplicates), classifiers

    def outputs(
        self,
        model: ExternalModel,
        members: list[list[Hashable]],
        cohort: Cohort,
        stated: Mapping[str, str],
        needed: Sequence[Mask],
    ) -> tuple[OutputAdapter, Floats]:
        """Reads the score columns. Each task has a mask of the rows whose score is `needed`."""
        names, *others = map(_names, members)
        head = list(map(str, range(len(members[0])))) if self.tasks else None
        spec = OutputSpec(output=model.output, head=head)
        adapter = OutputAdapter(
            model.name, spec, names, cohort.outputs, cohort.has_tasks, stated, others=others
        )
        cells = []
        for own, columns in zip(adapter.members, members, strict=True):
            tasks = np.argsort(own.columns(len(columns))) if self.tasks else [0] * len(columns)
            cells += [
                score_cells(named_column(self.frame, name), own.settings.output, needed[task])
                for name, task in zip(columns, tasks, strict=True)
            ]
        return adapter, np.column_stack(cells)

    def _labelling(self, study: Study) -> Labelling:
        def selected(names: Iterable[Hashable]) -> pd.DataFrame:
            columns = {name: named_column(self.frame, name).array for name in names}
            return pd.DataFrame(columns, self.frame.index)

        # The site of use, or what is balanced, may be a column that is not reviewed.
        spelled = {str(name): name for name in self.frame.columns}
        named = [*study.requirements.target, *(study.compare.balance if study.compare else [])]
        targets = [spelled.get(name, name) for name in named]
        columns = GivenColumns(
            selected(self.labels),
            bool(self.tasks),
            selected([*self.attributes, *targets]),
            self.patients,
            units=self.units,
            aggregate=self.aggregate,
        )
        used = {*self.labels, *chain(*chain(*self.scores)), self.group}
        others = self.frame.loc[:, [name not in used for name in self.frame.columns]]
        # A concatenation of the splits may name them in the index.
        return Labelling(columns, self.classes, others.reset_index(allow_duplicates=True))

    def _require_names(self) -> None:
        labels = self.labels
        named = [*labels, *chain(*chain(*self.scores)), *self.attributes, self.group, *self.unit]
        if not all(isinstance(name, Hashable) and not isinstance(name, float) for name in named):
            raise AuditError(
                "The arguments take the names of columns, and `group` the name of one column. Put "
                "the values into the frame."
            )
        for columns in chain(*self.scores):
            if not columns or (self.tasks and len(columns) != len(labels)):
                raise AuditError(
                    f"`label` has a length of {len(labels):,} ({listing(labels, 4)}), and `scores` "
                    f"of {len(columns):,} ({listing(columns, 4)}). Give one for each label column."
                )
            roles = Counter([*labels, *set(columns), *{*self.attributes, self.group} - {None}])
            if shared := [name for name, count in roles.items() if count > 1]:
                raise AuditError(
                    f"The column {listing(shared)} is a label or a score, and has a second role. "
                    "Give each column one role."
                )


def with_attributes(frame: pd.DataFrame, attributes: Any) -> pd.DataFrame:
    """Adds the columns that a dictionary of attributes makes of others."""
    if not isinstance(attributes, Mapping):
        return frame
    derived = {name: attribute_of(name, own, frame) for name, own in attributes.items()}
    frame = frame.copy(deep=False)
    for name, values in derived.items():
        frame[name] = values.array
    return frame


def _members_in(scores: Any) -> list[list[Hashable]]:
    """A list of lists is an ensemble."""
    columns = as_list(scores)
    if not (columns and all(isinstance(own, list) for own in columns)):
        return [columns]
    if len(set(map(len, columns))) > 1:
        raise AuditError("The members of an ensemble need as many columns of scores each.")
    return columns


def required_frame(call: SimpleNamespace, name: str) -> pd.DataFrame:
    if (frame := as_frame(given := getattr(call, name))) is None:
        raise AuditError(f"`{name}` is a {type(given).__name__}. Make a data frame of it first.")
    if frame.columns.nlevels > 1:
        raise AuditError(f"The columns of `{name}` have several levels. Give each a single name.")
    return frame


class TableCall(ScoredCall[Classifier]):
    """The arguments of `audit_predictions`, once they are checked and read."""

    @classmethod
    def of(cls, call: SimpleNamespace) -> Self:
        table, has_training = ScoreTable.of(call, "frame", call.scores), call.training is not None
        model = {
            "name": str(call.name),
            "has_training_data": has_training,
            "arguments": further_arguments(call, "unit", "notes"),
        }
        review = {"labelled_by_score": call.labelled_by_score}
        study = table.study(call, model, notes=call.notes, review=review)
        cohort, (classifier,) = table.read(study)
        require_auditable(study, cohort)
        if has_training:
            training = required_frame(call, "training")
            trained = pd.Series() if table.group is None else named_column(training, table.group)
            classifier = replace(classifier, leaked=leaks(cohort, trained))
        hashes = pd.util.hash_pandas_object(cohort.samples).to_numpy()
        data, scores = (hashlib.sha256(own.data).hexdigest() for own in (hashes, classifier.scores))
        return cls(study, cohort, classifier, CallRecord(data, [scores]))

    def audited(self) -> AuditResult:
        return self.result(run_audits(self.study, self.cohort, self.classifier))


def compared(call: SimpleNamespace) -> AuditResult:
    table = ScoreTable.of(call, "frame", call.new, call.old)
    old_threshold = call.threshold if call.old_threshold is None else call.old_threshold
    balance = [*map(str, as_list(call.balance))]
    study = table.study(
        call,
        {"name": "new"},
        {"name": "old", "threshold": old_threshold},
        compare={"pairs": [["new", "old"]], "balance": balance, "accept": call.accept},
        review={"labelled_by_score": call.labelled_by_score},
    )
    cohort, classifiers = table.read(study)
    require_auditable(study, cohort)
    # The gate has its own subgroups. The reviews need theirs only to judge missing labels.
    is_complete = all(cohort.labels(task).min() >= 0 for task in cohort.tasks)
    plain = _with_attributes(study, []) if is_complete else study
    reviews = {own.name: run_audits(plain, cohort, own)["review"] for own in classifiers}
    audit, (name, _) = CompareAudit("compare", study, study.audit("compare").settings), reviews
    predictions = {own.name: {CLEAN: own.predictions(cohort)} for own in classifiers}
    paired = {model: own.paired for model, own in reviews.items()}
    found = compare_models(cohort, predictions, paired, audit.gate)
    # Labels that either model's scores have chosen can flatter the new one.
    missing = pd.concat(where(own.findings, check=MISSING_LABELS.name) for own in reviews.values())
    missing = ranked(missing.assign(model=name)).drop_duplicates("task")
    doubts = pd.concat([cohort.findings, missing])
    parts = [
        AuditResult(doubts.assign(model=name), unexamined_table([])),
        checks_of(audit.name).evaluate(audit, cohort, found),
        AuditResult.of([], [ONLY_COMPARED]),
    ]
    result = replace(joined(study, parts), summary=found.summary, tables={"cases": found.cases})
    # The board lists each task with the new model's own rates.
    context = Context(study, cohort, replace(result, summary=reviews[name].summary))
    return replace(result, render=partial(_comparison_page, context, found))


def _comparison_page(context: Context, found: Differences, result: AuditResult) -> str:
    (model,) = result.verdicts
    sentence = f"The model “{model}” {COMPARED[result.verdict]}."
    sentence = " ".join([sentence, *where(result.findings, check=ACCEPTED.name)["reason"]])
    section = sections_of("compare").section(context.study.audit("compare"), context, found)
    return section_page(context.result, sentence, section)


def _with_attributes(study: Study, names: list[str]) -> Study:
    review = study.review.model_copy(update={"attributes": names})
    return study.model_copy(update={"review": review})


def _names(columns: Sequence[Hashable]) -> list[str]:
    """Columns that pandas has numbered have no names."""
    return list(map(str, columns)) if all(isinstance(name, str) for name in columns) else []
