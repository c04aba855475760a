"""The call on a model in memory and its images."""

import hashlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from types import SimpleNamespace
from typing import Any, Self

import numpy as np
import pandas as pd
from torch import nn
from tqdm.auto import tqdm

from shortcut_audit.api.arrays import labelling_of, training_patients
from shortcut_audit.api.calls import (
    CallRecord,
    ScoredCall,
    audit_sections,
    checked,
    further_arguments,
    model_audits,
    require_auditable,
    run_audits,
    study_of,
    with_edits,
    without_markers,
)
from shortcut_audit.api.cohorts import Labelling, as_list, leaks, with_findings
from shortcut_audit.api.masks import masks_of
from shortcut_audit.audits.audit import NEEDS_MASKS
from shortcut_audit.core.errors import AuditError
from shortcut_audit.core.findings import Unexamined
from shortcut_audit.core.results import AuditResult
from shortcut_audit.data.cohort import Cohort
from shortcut_audit.data.corrections import corrected
from shortcut_audit.data.doubts import grey_scales, guessed_orientation
from shortcut_audit.data.duplicates import exact_pairs, find_duplicates
from shortcut_audit.data.embeddings import digests_of
from shortcut_audit.data.facts import with_facts
from shortcut_audit.data.frames import as_plain
from shortcut_audit.models.cases.cases import further_inputs
from shortcut_audit.models.external.config import ExternalInput
from shortcut_audit.models.external.ensemble import Ensemble
from shortcut_audit.models.forward_pass import NetworkClassifier
from shortcut_audit.models.live.cases import CaseSource, cases_of
from shortcut_audit.models.live.classifier import LiveClassifier
from shortcut_audit.models.protection import protected
from shortcut_audit.study.schema import Study


@dataclass(frozen=True)
class ImageCall:
    """The arguments of `audit`, once they are checked."""

    # A list is an ensemble.
    model: Any
    source: CaseSource
    labelling: Labelling
    masks: Any
    training_patients: pd.Series | None
    study: Study
    device: str | None
    progress: bool

    @classmethod
    def of(cls, call: SimpleNamespace) -> Self:
        _require_callable(call.model)
        orientation = checked(ExternalInput, {"orientation": call.orientation}).orientation
        source = cases_of(call.images, call.transform, orientation, call.paths)
        labelling, inputs = labelling_of(call, source.count, source.paths)
        source, has_masks = replace(source, inputs=further_inputs(inputs)), call.masks is not None
        _require_fitting(call, source)
        model = {
            "name": str(call.name),
            "is_table": False,
            "known": _by_path({} if call.known is None else call.known, source.paths),
            "tolerance": call.tolerance,
            "has_training_data": call.training_groups is not None,
            "arguments": further_arguments(call, "masks", "unit", "inputs", "paths", "notes"),
            # A study names the files of its embeddings and masks, whereas a call holds them.
            "embeddings": None if source.embeddings is None else "given",
            "input": {"orientation": orientation, "further": ["given"] * (call.inputs is not None)},
        }
        dataset = {"facts": call.facts, "volumes": source.has_volumes}
        study = study_of(
            call,
            list(labelling.columns.labels) if labelling.columns.has_tasks else [],
            [model],
            dataset | {"anatomy": {"masks": "given"} if has_masks else None},
            **audit_sections({"background": has_masks} | call.audits),
            notes=call.notes,
            review={
                "images": call.edited_images,
                "views": list(map(str, as_list(call.edited_views))),
                "heat_maps": call.heat_maps,
                "labelled_by_score": call.labelled_by_score,
            },
            shortcut={"markers": call.markers or None},
            stress={"perturbations": call.perturbations},
            stop_early=call.stop_early,
        )
        if call.markers is not None and not call.markers:
            study = without_markers(study)
        study, trained = with_edits(study, call.edits), training_patients(call.training_groups)
        return cls(
            call.model, source, labelling, call.masks, trained, study, call.device, call.progress
        )

    def audited(self) -> AuditResult:
        with self.opened() as scored:
            results = run_audits(self.study, scored.cohort, scored.classifier)
        return scored.result(results)

    @contextmanager
    def opened(self, split: pd.Series | None = None) -> Iterator[ScoredCall[NetworkClassifier]]:
        """Scores the images of the test `split`, or else all. The model can be run in the block."""
        (definition,), labelling, source = self.study.external, self.labelling, self.source
        model = Ensemble(self.model) if is_ensemble(self.model) else self.model
        network = LiveClassifier(definition.name, model, source)
        try:
            network.to(self.device or network.device)
        except (RuntimeError, AssertionError) as error:
            raise AuditError(f"torch cannot use the `device` {self.device!r}: {error}") from None
        with protected(model) as snapshot:
            count, ids = network.connect(snapshot), np.arange(source.count).astype(str)
            cohort = labelling.cohort(network.adapter.names, count, ids)
            cohort, digest = _with_images(cohort, source, self.study.dataset.facts)
            cohort = corrected(cohort, self.study.corrections)
            if not (definition.input.orientation or definition.known):
                cohort = with_findings(cohort, [guessed_orientation(source.files)])
            if self.masks is not None:
                masks = masks_of(self.masks, len(cohort), source.has_volumes)
                cohort = replace(cohort, masks=masks)
            if split is not None:
                cohort = replace(cohort, samples=cohort.samples.assign(split=split))
            # A mistake in the labels or the edits shows before the long work starts.
            require_auditable(self.study, cohort)
            leaked = leaks(cohort, self.training_patients)
            network.read_as(definition, cohort, labelling.stated(cohort), count)
            total, is_quiet = len(cohort.test_rows), not self.progress
            with tqdm(total=total, desc="Scoring", unit=" images", disable=is_quiet) as bar:
                network.on_batch = partial(_advance, bar)
                classifier = network.classify(definition, cohort)
                classifier = replace(classifier, threshold=definition.threshold, leaked=leaked)
                record = CallRecord(digest, snapshot.sha256, [str(network.device)])
                skipped = list(_switched_off(self.study))
                yield ScoredCall(self.study, cohort, classifier, record, skipped)


def is_ensemble(model: Any) -> bool:
    return isinstance(model, list | tuple | nn.ModuleList) and len(model) > 0


def _require_callable(model: Any) -> None:
    for member in model if is_ensemble(model) else [model]:
        if not callable(member):
            raise AuditError(
                f"`model` is a {type(member).__name__}. Give a torch module or a function, such as "
                "an estimator's `predict_proba`, or a list of them."
            )


def _require_fitting(call: SimpleNamespace, source: CaseSource) -> None:
    """Refuses the arguments that these cases would leave without an effect."""
    edits = call.markers or call.perturbations or call.edits or call.masks is not None
    if source.embeddings is not None and edits:
        raise AuditError("Embeddings cannot be edited. Leave the edits and the masks out.")
    if len(source.views) > 1 and call.masks is not None:
        raise AuditError("A mask fits one image, and a case has several views. Leave `masks` out.")
    if len(source.views) < 2 and call.edited_views is not None:
        raise AuditError("`edited_views` is for cases with several views. Leave it out.")


def _by_path(known: Any, paths: pd.Series | None) -> dict[str, Any]:
    """Turns keys that are positions into paths. Images without a file keep their position."""
    if not isinstance(known, Mapping | pd.Series):
        raise AuditError("`known` is a dictionary from images' paths or positions to scores.")
    return {
        str(key if paths is None else paths.get(key, key)): np.asarray(as_plain(own)).tolist()
        for key, own in known.items()
    }


def _with_images(cohort: Cohort, source: CaseSource, facts: Sequence[str]) -> tuple[Cohort, str]:
    """Returns the cohort with all that its images say, and a hash of what the model is given."""
    (images, files), ids = source.thumbnails(), cohort.samples["sample_id"]
    cohort = replace(cohort, samples=with_facts(cohort.samples, files, facts), images=images)
    if source.embeddings is None:
        duplicates, digest = find_duplicates(images, ids), hashlib.sha256(images.data)
    else:
        digests = digests_of(source.embeddings)
        duplicates, digest = exact_pairs(ids, digests), hashlib.sha256(b"".join(digests))
    scales = None if source.files is None else grey_scales(source.files)
    return with_findings(replace(cohort, duplicates=duplicates), [scales]), digest.hexdigest()


def _advance(bar: tqdm, images: int) -> None:
    """How many images are edited after the first pass is known only at the end."""
    bar.total = max(bar.total, bar.n + images)
    bar.update(images)


def _switched_off(study: Study) -> Iterator[Unexamined]:
    for name in model_audits():
        audit = study.audit(name)
        if name not in study.planned_audits and (title := (audit.title or name).capitalize()):
            if audit.missing_requirement == NEEDS_MASKS:
                yield Unexamined(f"{title}: it needs masks or boxes.", "Pass them as `masks`.")
            else:
                yield Unexamined(f"{title}: it was switched off.", f"Pass `{name}=True`.")
