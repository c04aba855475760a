"""Writes a repaired model as a checkpoint of the pipeline, and in the form that its owner has."""

import shutil
import warnings
from collections.abc import Mapping
from pathlib import Path

import torch
from safetensors.torch import save_file
from torch import Tensor

from shortcut_audit.models.classifier import TorchClassifier, save_classifier
from shortcut_audit.models.external.classifier import ExternalClassifier
from shortcut_audit.models.external.forms import read_program
from shortcut_audit.models.external.pointer import save_changed
from shortcut_audit.models.hub.loading import folder_of


def weights_of(classifier: TorchClassifier) -> dict[str, Tensor]:
    state = classifier.network.state_dict()
    return {
        key: tensor.cpu().clone(memory_format=torch.contiguous_format)
        for key, tensor in state.items()
    }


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
