"""Repairs one model of a study, and saves it as a checkpoint and in its owner's form."""

import shutil
import warnings
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import pandas as pd
import torch
from safetensors.torch import save_file

from shortcut_audit.audits.repair.causes import Audited
from shortcut_audit.audits.repair.config import Plan
from shortcut_audit.audits.repair.fine_tuning import weights_of
from shortcut_audit.audits.repair.network import repair_network
from shortcut_audit.audits.repair.results import Outputs
from shortcut_audit.audits.repair.steps.tables import fitted_on
from shortcut_audit.core.errors import AuditError
from shortcut_audit.core.storage import arrays_in
from shortcut_audit.core.tables import read_table
from shortcut_audit.data.cohort import Cohort
from shortcut_audit.data.conditions import Condition
from shortcut_audit.edits.stored import StoredCounterfactuals
from shortcut_audit.models.external.classifier import ExternalClassifier
from shortcut_audit.models.external.forms import read_program
from shortcut_audit.models.external.onnx_network import OnnxNetwork
from shortcut_audit.models.external.pointer import save_changed
from shortcut_audit.models.forward_pass import NetworkClassifier
from shortcut_audit.models.hub.loading import folder_of
from shortcut_audit.models.loading import load_classifier
from shortcut_audit.models.tensors import load_tensors, save_tensors
from shortcut_audit.models.torch_classifier import TorchClassifier, save_classifier

TENSORS = "tensors.safetensors"


@dataclass(frozen=True)
class Counterfactuals:
    """The review's counterfactuals, in folders that end in <attribute>/<fold>."""

    folders: Sequence[Path]
    checks: pd.DataFrame

    def verified(self, cohort: Cohort, model: NetworkClassifier) -> dict[str, list[Condition]]:
        """Returns the versions of the images for each attribute whose edit passed all checks."""
        judged = self.checks.dropna(subset="verdict")
        has_passed = (judged["verdict"] == "pass").groupby(judged["attribute"]).all()
        versions = defaultdict(list)
        for folder in (folder for folder in self.folders if has_passed.get(folder.parent.name)):
            listed = read_table(folder / "rows.parquet")
            for name, generated in arrays_in(folder).items():
                rows = listed.loc[listed[name], "row"].to_numpy()
                edit = StoredCounterfactuals(generated, cohort.images, rows, model.network.zooms)
                versions[folder.parent.name].append(Condition(model.images, rows, edit))
        return versions


def repair(
    plan: Plan,
    cohort: Cohort,
    classifier: NetworkClassifier,
    leaks: pd.DataFrame,
    results_folder: Path,
    changed: Path,
    audited: Audited | None = None,
    counterfactuals: Counterfactuals | None = None,
) -> Outputs:
    # The weights of an earlier repair must not outlast its recipe.
    folder = results_folder / "repair" / plan.model
    (folder / "model.safetensors").unlink(missing_ok=True)
    shutil.rmtree(folder / "weights", ignore_errors=True)
    classifier = replace(classifier, leaked=fitted_on(cohort, leaks, plan))
    generated = counterfactuals.verified(cohort, classifier) if counterfactuals else {}
    outputs, tensors = repair_network(cohort, classifier, audited or Audited(), plan, generated)
    save_tensors(tensors, {}, changed / TENSORS)
    return outputs


def save_repaired(original: Path, changed: Path, checkpoint: Path, weights: Path) -> None:
    classifier, (tensors, _) = load_classifier(original), load_tensors(changed / TENSORS)
    if not tensors:
        raise AuditError("No new weights are recommended. The repair's finding says why.")
    classifier.network.load_state_dict(tensors, strict=False)
    if isinstance(classifier, ExternalClassifier):
        save_changed(original, tensors, checkpoint)
    else:
        save_classifier(classifier, checkpoint)
    save_for_owner(classifier, weights)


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
    if isinstance(network, OnnxNetwork):
        return network.save(folder / weights.name)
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
