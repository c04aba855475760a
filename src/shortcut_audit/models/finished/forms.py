"""Opens each form of model, with what its files say of its input and its outputs."""

import importlib
import runpy
import sys
import warnings
import zipfile
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from torch import nn

from shortcut_audit.core.errors import AuditError
from shortcut_audit.models import chest
from shortcut_audit.models.architectures import build_network, resolve, timm_network
from shortcut_audit.models.finished.onnx_network import OnnxNetwork
from shortcut_audit.models.finished.weights import load_strictly, state_in, unwrapped
from shortcut_audit.models.hub.loading import load_model
from shortcut_audit.models.pretrained import scaling_of
from shortcut_audit.models.tensors import load_tensors
from shortcut_audit.study.finished import PUBLISHED, Definition


@dataclass(frozen=True)
class Opened:
    network: nn.Module
    # What the study need not declare: keys of its `input`, and of its answers.
    input: dict[str, Any] = field(default_factory=dict)
    answers: dict[str, Any] = field(default_factory=dict)
    names: list[str] = field(default_factory=list)
    # The one batch size that it was exported for.
    batch: int | None = None


def opened(model: Definition, fetched: Path | None) -> Opened:
    """`fetched` has the published weights, or notes the folder of a Hugging Face model."""
    weights = (model.weights or Path()).expanduser()
    match model.form:
        case "hub" if fetched:
            return _transformer(fetched)
        case "arch":
            return _named(model, fetched if model.weights == PUBLISHED and fetched else weights)
        case "factory":
            network = _built(model)
            if model.weights:
                load_strictly(network, state_in(weights, model.weights_key), weights)
            return Opened(network.eval())
        case "onnx":
            return Opened(network := OnnxNetwork(weights), batch=network.batch)
        case "export":
            return _exported(weights)
    return Opened(_scripted(weights))


def _named(model: Definition, weights: Path) -> Opened:
    arch, size, published = model.arch or "", model.size_in(0), model.weights == PUBLISHED
    library, name = resolve(arch)
    channels = 1 if model.is_chest else model.input.channels or 3
    state = load_tensors(weights)[0] if published else state_in(weights, model.weights_key)

    def build(classes: int) -> nn.Module:
        if library == "timm":
            return timm_network(name, size, num_classes=classes, in_chans=channels)
        stem = next((own for own in state.values() if own.ndim == 4), torch.empty(1))
        return build_network(arch, classes, size, channels, len(stem))

    # Auxiliary heads give no answer, and the study declares its own threshold.
    unused = ("aux1.", "aux2.", "AuxLogits.", "op_threshs")
    state = {key: own for key, own in state.items() if not key.startswith(unused)}
    two, three = build(2), build(3).state_dict()
    state = unwrapped(state, two)
    heads = (key for key, own in two.state_dict().items() if own.shape != three[key].shape)
    outputs = next((len(state[key]) for key in heads if key in state), 2)
    scaling = scaling_of(library, name) if published or model.is_chest else {}
    return Opened(
        load_strictly(build(outputs), state, weights).eval(),
        scaling | {"channels": channels},
        {"output": "logits", "multi_label": model.is_chest or None},
        chest.pathologies(name) if model.is_chest and published else [],
    )


def _transformer(note: Path) -> Opened:
    kinds = "AutoModelForImageClassification", "AutoImageProcessor"
    network, processor = load_model(note, *kinds, torch.device("cpu"))
    config, normalises = network.config, getattr(processor, "do_normalize", False)
    mean, std = (processor.image_mean, processor.image_std) if normalises else ([0], [1])
    white = 255 * (processor.rescale_factor if processor.do_rescale else 1)
    scaling = {"mean": [own / white for own in mean], "std": [own / white for own in std]}
    multi_label = config.problem_type == "multi_label_classification"
    return Opened(
        network,
        scaling | {"channels": getattr(config, "num_channels", 3)},
        {"output": "logits", "tensor": "logits", "multi_label": multi_label},
        [config.id2label[index] for index in range(config.num_labels)],
    )


def _built(model: Definition) -> nn.Module:
    module, _, function = (model.factory or "").rpartition(":")
    file = model.code_file
    sys.path.append(str(file.parent.resolve() if file else Path.cwd()))  # for its own imports
    try:
        names = runpy.run_path(str(file)) if file else vars(importlib.import_module(module))
        if function not in names:
            raise AuditError(f"{module} has no function {function!r}. Correct `factory`.")
        network = names[function]()
    except AuditError:
        raise
    except Exception as error:  # It is the user's code.
        raise AuditError(
            f"The factory {model.factory} failed with {error!r}. It is called without arguments, "
            "in the pipeline's environment."
        ) from error
    if not isinstance(network, nn.Module):
        raise AuditError(f"The factory {model.factory} must return a torch.nn.Module.")
    return network


def _exported(path: Path) -> Opened:
    try:
        program = torch.export.load(path)
    except Exception as error:  # Each release of torch has its own.
        raise AuditError(
            f"{path} cannot be read as a torch.export program ({error}). Save it again with "
            f"torch.export.save, in torch {torch.__version__}."
        ) from error
    if program.graph_signature.buffers_to_mutate or _trains(program.graph):
        raise AuditError(
            f"{path} was exported in training mode. Call model.eval() and export again."
        )
    given = next(n for n in program.graph.nodes if n.name in program.graph_signature.user_inputs)
    batch = given.meta["val"].shape[0]
    return Opened(program.module(), batch=batch if isinstance(batch, int) else None)


def _trains(graph: torch.fx.Graph) -> bool:
    """Batch statistics and dropout are fixed at export, and `eval` no longer turns them off."""
    flags = {"aten.batch_norm.default": 5, "aten.dropout.default": 2}
    return any(
        node.args[flags[name]] for node in graph.nodes if (name := str(node.target)) in flags
    )


def _scripted(path: Path) -> nn.Module:
    parts = zipfile.ZipFile(path).namelist() if zipfile.is_zipfile(path) else []
    if not any(part.endswith("constants.pkl") for part in parts):
        state_in(path)  # A pickled model gets its own message.
        raise AuditError(f"{path} has weights without a network. Add its `arch`, or a `factory`.")
    with warnings.catch_warnings(action="ignore"):
        return torch.jit.load(path, map_location="cpu").eval()
