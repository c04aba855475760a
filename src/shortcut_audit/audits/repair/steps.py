"""Repairs one model of a study, and saves it as a checkpoint and in its owner's form."""

import shutil
import warnings
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from safetensors.torch import save_file
from torch import Tensor

from shortcut_audit.audits.repair.config import Repair
from shortcut_audit.audits.repair.methods import weights_of
from shortcut_audit.audits.repair.repair import Repairer, Shortcuts
from shortcut_audit.audits.repair.results import Results
from shortcut_audit.audits.repair.splits import Splits
from shortcut_audit.audits.repaired import repaired_name
from shortcut_audit.core.limits import Limits, Requirements
from shortcut_audit.core.settings import Device
from shortcut_audit.core.storage import Frames, arrays_in
from shortcut_audit.core.tables import read_table
from shortcut_audit.core.thresholds import least_rates
from shortcut_audit.data.cohort import NO_PIXELS
from shortcut_audit.data.conditions import Condition
from shortcut_audit.data.discovered import as_attributes
from shortcut_audit.data.samples import tasks_of
from shortcut_audit.data.splits import attribute_names, tied_groups
from shortcut_audit.edits.config import Marker
from shortcut_audit.edits.markers import marker_edits
from shortcut_audit.edits.masks import Masks
from shortcut_audit.edits.perturbations import edits_of
from shortcut_audit.edits.stored import StoredCounterfactuals
from shortcut_audit.models.devices import resolve_device
from shortcut_audit.models.external.classifier import ExternalClassifier
from shortcut_audit.models.external.forms import read_program
from shortcut_audit.models.external.pointer import save_changed
from shortcut_audit.models.hub.loading import folder_of
from shortcut_audit.models.loading import load_classifier
from shortcut_audit.models.torch_classifier import TorchClassifier, save_classifier

# A strong cue alone makes plain images near duplicates, so a copy has to be more alike than that.
COPY_SIMILARITY = 0.995


@dataclass(frozen=True)
class Plan:
    """The parts of the study that decide a repair."""

    model: str
    settings: Repair
    divides_the_test_split: bool
    markers: list[Marker]
    edits: dict[str, str]
    threshold: float | None
    categorical: list[str]
    limits: Limits
    requirements: Requirements
    seed: int


@dataclass(frozen=True)
class Counterfactuals:
    """The review's counterfactuals, in folders that end in <attribute>/<fold>."""

    folders: Sequence[Path]
    checks: pd.DataFrame
    originals: np.ndarray

    def verified(self, images: np.ndarray, model: TorchClassifier) -> dict[str, list[Condition]]:
        """Returns the versions of the images for each attribute whose edit passed all checks."""
        judged = self.checks.dropna(subset="verdict")
        has_passed = (judged["verdict"] == "pass").groupby(judged["attribute"]).all()
        versions = defaultdict(list)
        for folder in (folder for folder in self.folders if has_passed.get(folder.parent.name)):
            listed = read_table(folder / "rows.parquet")
            for name, generated in arrays_in(folder).items():
                rows = listed.loc[listed[name], "row"].to_numpy()
                edit = StoredCounterfactuals(generated, self.originals, rows, model.zooms)
                versions[folder.parent.name].append(Condition(images, rows, edit))
        return versions


@dataclass(frozen=True)
class Outputs(Results):
    # The samples, with only the repair's test set in the test split.
    divided: pd.DataFrame


def repair(
    plan: Plan,
    device: Device,
    original: Path,
    samples: pd.DataFrame,
    images: np.ndarray,
    duplicates: pd.DataFrame,
    leaks: pd.DataFrame,
    checkpoint: Path,
    weights: Path,
    discovered: Frames | None = None,
    counterfactuals: Counterfactuals | None = None,
    masks: np.ndarray = NO_PIXELS,
) -> Outputs:
    """`discovered` has the tables `candidates` and `members` of the same model."""
    classifier, settings = load_classifier(original).to(resolve_device(device)), plan.settings
    # Copies of an image under two patients' names must not end up on both sides.
    copies = duplicates[duplicates["similarity"] >= COPY_SIMILARITY]
    joined, searched = samples.assign(group_id=tied_groups(samples, copies)), None
    if discovered:
        members = discovered["members"]
        joined = joined.join(as_attributes(members, samples))
        searched = members["sample_id"][~members["held_out"]]
    is_trained = not isinstance(classifier, ExternalClassifier)
    leaked = () if is_trained else leaks["sample_id"][leaks["was_fitted"]]
    splits = Splits.of(joined, plan.divides_the_test_split, is_trained, searched, leaked)
    levels, left_out = splits.levels(settings.attributes, plan.categorical), list[str]()
    if discovered and not settings.attributes:
        levels, left_out = splits.suspected_levels(discovered["candidates"])
    own_edits = edits_of(plan.edits, plan.seed, Masks(masks, classifier.zooms))
    edits = {**marker_edits(plan.markers, samples), **own_edits}
    shortcuts = Shortcuts(
        levels,
        {name: edit for name, edit in edits.items() if edit},
        counterfactuals.verified(images, classifier) if counterfactuals else {},
        splits.levels([n for n in attribute_names(samples) if n not in levels], plan.categorical),
        left_out,
    )
    (task,) = tasks_of(samples, plan.threshold)
    rates = least_rates(task, plan.requirements, plan.limits)
    point, before = rates if plan.threshold is None else plan.threshold, weights_of(classifier)
    given = classifier, images, splits, shortcuts, settings, point, plan.limits.reliance, plan.seed
    results = Repairer(repaired_name(plan.model), *given).repair()
    save_checkpoint(classifier, before, original, checkpoint)
    save_for_owner(classifier, weights)
    return Outputs(**vars(results), divided=samples.assign(split=splits.samples["split"]))


def save_checkpoint(
    classifier: TorchClassifier, before: Mapping[str, Tensor], original: Path, path: Path
) -> None:
    if not isinstance(classifier, ExternalClassifier):
        return save_classifier(classifier, path)
    after = weights_of(classifier)
    changed = {key: tensor for key, tensor in after.items() if not tensor.equal(before[key])}
    return save_changed(original, changed, path)


def save_for_owner(classifier: TorchClassifier, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    state, network = weights_of(classifier), classifier.to("cpu").network
    if not isinstance(classifier, ExternalClassifier):
        return torch.save(state, folder / "weights.pt")
    model = classifier.definition
    weights = (model.weights or Path()).expanduser()
    if model.form == "hub" and classifier.fetched:
        for file in folder_of(classifier.fetched).glob("*config.json"):
            shutil.copyfile(file, folder / file.name)
        if hasattr(network, "save_pretrained"):
            return network.save_pretrained(folder)  # type: ignore[operator]
        return save_file(state, folder / "model.safetensors", {"format": "pt"})
    if model.form == "script":
        with warnings.catch_warnings(action="ignore"):
            return torch.jit.save(network, folder / weights.name)
    if model.form == "export":
        program = read_program(weights)
        for key, tensor in program.state_dict.items():
            tensor.data.copy_(state[key])
        return torch.export.save(program, folder / weights.name)
    if weights.suffix == ".safetensors":
        return save_file(state, folder / "weights.safetensors")
    return torch.save(state, folder / "weights.pt")
