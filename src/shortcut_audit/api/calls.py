"""Runs a call from Python as a study in memory, so that both are checked and judged alike."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any, Generic, TypeVar

import pandas as pd
from pandas.api.types import is_list_like

from shortcut_audit.audits.audit import ModelAudit
from shortcut_audit.audits.protocol import CasePictures, Context
from shortcut_audit.audits.registry import AUDITS, audit_class, run_of
from shortcut_audit.audits.review.cases import cases_table, published
from shortcut_audit.core.errors import AuditError, require_none, suggestion
from shortcut_audit.core.findings import Unexamined
from shortcut_audit.core.results import AuditResult
from shortcut_audit.core.settings import Name, Part, Settings, validated
from shortcut_audit.core.storage import Lazy
from shortcut_audit.data.cohort import Cohort
from shortcut_audit.data.config.dataset import Aggregate, Origin
from shortcut_audit.data.description import DataDescription
from shortcut_audit.models.classifier import Classifier
from shortcut_audit.models.external.config import ExternalModel, Form
from shortcut_audit.pipeline.planning.fingerprints import package_fingerprint
from shortcut_audit.pipeline.preflight import cohort_problems, edit_problems
from shortcut_audit.report.browser import Browser
from shortcut_audit.report.page import render_page, study_page
from shortcut_audit.report.sections.provenance import provenance
from shortcut_audit.study.schema import Study
from shortcut_audit.study.verdicts import study_result

INVALID = "The arguments are not valid:"
# The arguments that stand for keys of a study, which messages should name.
ARGUMENTS = {
    "review.images": "edited_images",
    "review.views": "edited_views",
    "input.": "",
    "review.": "",
    "compare.": "",
    "dataset.": "",
    "shortcut.": "",
    "stress.": "",
    "study: ": "",
}
AnyClassifier = TypeVar("AnyClassifier", bound=Classifier)


class CalledModel(ExternalModel):
    """A model in memory, or its scores in a frame. It has no files, and declares no `input`."""

    name: str
    is_table: bool
    has_training_data: bool = False
    # The further arguments that a repair of it needs too, as they are written in a call.
    arguments: list[str] = []

    @property
    def form(self) -> Form:
        return "table" if self.is_table else "memory"

    @property
    def knows_training_data(self) -> bool:
        return self.has_training_data

    @property
    def training_key(self) -> str:
        return "training" if self.is_table else "training_groups"


@dataclass(frozen=True)
class CallRecord:
    """What identifies the data and the model of a call."""

    data_sha256: str
    model_sha256: list[str] = field(default_factory=list)
    devices: list[str] = field(default_factory=list)


def checked(kind: type[Part], arguments: Mapping[str, Any]) -> Part:
    """Validates arguments as the keys of a study. An error names them as the call does."""
    try:
        return validated(kind, arguments, INVALID)
    except AuditError as error:
        message = str(error)
        for key, argument in ARGUMENTS.items():
            message = message.replace(f"\n  {key}", f"\n  {argument}")
        raise AuditError(message) from None


def study_of(
    call: SimpleNamespace,
    tasks: Sequence[Hashable],
    models: Sequence[dict[str, Any]],
    dataset: Mapping[str, Any] | None = None,
    **sections: Any,
) -> Study:
    """Makes the study that a call stands for. `tasks` is empty for one label."""
    names, called = [str(task).strip() for task in tasks], []
    for model in models:
        keys = {key: getattr(call, key) for key in ("output", "held_out", "threshold")} | model
        keys["threshold"] = _thresholds(keys["threshold"], names)
        called.append(checked(CalledModel, keys))
    sections |= {"limits": call.limits, "requirements": call.requirements, "seed": call.seed}
    # The schema takes plain dictionaries only.
    plain = {key: dict(own) if isinstance(own, Mapping) else own for key, own in sections.items()}
    dataset = {"root": ".", "split": "test", "tasks": names, **(dataset or {})}
    return checked(Study, {"name": "call", "dataset": dataset, "models": called, **plain})


def aggregate_of(call: SimpleNamespace) -> Aggregate | None:
    columns = {"unit": None if call.unit is None else "given"}
    return checked(Origin, {"columns": columns, "aggregate": call.aggregate}).aggregate


def further_arguments(call: SimpleNamespace, *names: str) -> list[str]:
    """Writes the named arguments that were given, and the words that describe a case."""
    words = {name: vars(call).get(name) for name in ("aggregate", "orientation")}
    given = [f"{name}={name}" for name in names if getattr(call, name) is not None]
    return given + [f"{name}={word!r}" for name, word in words.items() if word]


def model_audits() -> list[str]:
    """Lists the audits that need no training."""
    return [name for name in AUDITS if issubclass(audit_class(name), ModelAudit)]


def audit_sections(switches: Mapping[str, Any]) -> dict[str, Any]:
    """Turns arguments such as `discovery=False` into a study's `audits` and their sections."""
    optional = [name for name in model_audits() if not audit_class(name).is_decisive]
    if unknown := [name for name in switches if name not in optional]:
        raise AuditError(f"There is no argument `{unknown[0]}`.{suggestion(unknown[0], optional)}")
    names = [name for name in model_audits() if switches.get(name, True) not in (False, None)]
    return {"audits": names} | {
        name: own for name, own in switches.items() if own not in (True, False, None)
    }


def with_edits(study: Study, edits: Mapping[str, Callable[..., Any]] | None) -> Study:
    """A study names its edits' functions, whereas a call holds them."""
    return study.model_copy(update={"edits": checked(_Edits, {"edits": edits}).edits})


def without_markers(study: Study) -> Study:
    """A study needs a marker for its benchmark, whereas a call can go without."""
    return study.model_copy(update={"shortcut": study.shortcut.model_copy(update={"markers": []})})


class _Edits(Settings):
    edits: dict[Name, Callable[..., Any]] = {}


def require_auditable(study: Study, cohort: Cohort) -> None:
    problems = [*cohort_problems(study, cohort), *edit_problems(study)]
    if fetching := [audit.name for audit in study.planned if audit.networks]:
        problems.append(f"`{fetching[0]}` names a further network, which only a study can fetch.")
    require_none(problems, "The audit cannot run:")


def run_audits(study: Study, cohort: Cohort, classifier: Classifier) -> dict[str, Any]:
    """Runs each audit on one model. The review comes last, to use what the others have found."""
    results = {}
    for audit in sorted(study.planned, key=lambda audit: audit.is_decisive):
        if isinstance(audit, ModelAudit):
            settings = audit.run_settings(classifier.name)
            results[audit.name] = found = run_of(audit.name)(cohort, classifier, settings)
            classifier = replace(classifier, members=getattr(found, "members", classifier.members))
    return results


@dataclass(frozen=True)
class ScoredCall(Generic[AnyClassifier]):
    """A call whose one model has its scores, and is ready for the audits."""

    study: Study
    cohort: Cohort
    classifier: AnyClassifier
    record: CallRecord
    skipped: Sequence[Unexamined] = ()

    def result(self, results: Mapping[str, Any]) -> AuditResult:
        """Judges the `results`. The pages and the cases are made when they are asked for."""
        study, cohort, name = self.study, self.cohort, self.classifier.name
        by_model = {
            audit: {name: found} if audit in model_audits() else found
            for audit, found in results.items()
        }
        result = study_result(study, cohort, by_model, self.skipped, partial(_repair_call, study))
        # The result keeps none of the caller's functions, so that it can be pickled.
        study = study.model_copy(update={"name": name, "edits": {}})
        scored = Classifier(name, self.classifier.scores, members=result.tables.get("members"))
        review, context = results["review"], Context(study, cohort, result)
        cases = partial(cases_table, cohort, scored, review.summary, review.edited)
        tables = {key: table.copy for key, table in result.tables.items()}
        return replace(
            result,
            tables=Lazy(tables | {"cases": partial(_published, cases)}),
            render=partial(_report, context, by_model, self.record),
            browse=partial(_browse, context, cases, [review.pictures] if review.pictures else []),
        )


def _repair_call(study: Study, model: str, causes: list[str]) -> str:
    (called,) = study.external
    assert isinstance(called, CalledModel)
    if called.form == "table":
        call = "repair_predictions(frame, label, scores, attributes, group, threshold"
    else:
        call = "repair(model, images, labels, attributes, groups, transform"
        # A repaired model has its own threshold, and the next repair starts from the old one.
        is_declared = called.threshold is not None and called.name == model
        call += f", threshold={called.threshold}" if is_declared else ""
    return ", ".join([call, *called.arguments, f"remove={causes})"])


def _report(
    context: Context, results: Mapping[str, Any], call: CallRecord, result: AuditResult
) -> str:
    models = dict.fromkeys(context.study.audited, call.model_sha256)
    record = provenance(call.data_sha256, package_fingerprint(), models)
    context = replace(context, result=result, record=record | {"devices": call.devices})
    description = DataDescription.of(context.cohort, context.study.seed)
    return render_page(study_page(context, results, description))


def _published(cases: Callable[[], pd.DataFrame]) -> pd.DataFrame:
    return published(cases())


def _browse(
    context: Context, cases: Callable[[], pd.DataFrame], pictures: list[CasePictures], page: Path
) -> None:
    Browser(context, cases(), pictures).save(page)


def _thresholds(threshold: Any, tasks: Sequence[str]) -> Any:
    """A list has a threshold for each task, and any of them may be None."""
    if isinstance(threshold, Mapping | pd.Series):
        return {str(task).strip(): own for task, own in threshold.items() if own is not None}
    if not (is_list_like(threshold) and tasks):
        return threshold
    if len(threshold) != len(tasks):
        raise AuditError(
            f"There are {len(tasks):,} tasks, and {len(threshold):,} thresholds. Give one for each."
        )
    return _thresholds(dict(zip(tasks, threshold, strict=True)), tasks)
