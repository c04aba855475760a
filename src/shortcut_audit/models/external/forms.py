"""Opens each form of external model, and reads what its files say about its outputs."""

import io
import re
import warnings
import zipfile
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import nn
from torch.export.passes import move_to_device_pass

from shortcut_audit.core.errors import AuditError
from shortcut_audit.core.user_code.functions import users_function
from shortcut_audit.models.checkpoints import require_downloaded
from shortcut_audit.models.devices import CPU
from shortcut_audit.models.external.config import PUBLISHED, Definition
from shortcut_audit.models.external.ensemble import Ensemble
from shortcut_audit.models.external.named import Opened, named_network
from shortcut_audit.models.external.onnx_network import OnnxNetwork
from shortcut_audit.models.external.weights import checkpoint_in, names_in
from shortcut_audit.models.hub.loading import folder_of, load_model, load_part

# No batch is ever this large, so a limit from here on counts as no limit.
LARGE_BATCH = 10_000
# This is how an exported program records a device, for each tensor and in operators' arguments.
DEVICE_RECORD = re.compile(rb'"type": "(?!cpu|meta)\w+", "index": (\d+|null)')
REGRESSION_HINT = (
    "It is a regression, whose outputs its library gives as they are. Set `output: probabilities` "
    "to clip them to the range 0 to 1."
)


def opened(model: Definition, fetched: Path | None, size: int, channels: int) -> Opened:
    """Opens the model.

    `fetched` holds the published weights, or names the folder of a Hugging Face model.
    """
    if model.ensemble:
        members = (
            model.model_copy(update={"weights": own, "ensemble": None}) for own in model.checkpoints
        )
        return _joined([opened(own, fetched, size, channels) for own in members])
    weights = (model.weights or Path()).expanduser()
    match model.form:
        case "hub" if fetched:
            return _hub_model(model, fetched)
        case "arch":
            file = fetched if model.weights == PUBLISHED and fetched else weights
            return named_network(model, file, size, channels)
        case "factory":
            return _from_factory(model, weights)
    require_downloaded(weights)
    if model.form == "onnx":
        network, reopen = OnnxNetwork(weights), partial(OnnxNetwork, weights.absolute())
        return Opened(network, names=network.names, batch=network.batch, reopen=reopen)
    return _exported(weights) if model.form == "export" else _scripted(weights)


def _joined(members: list[Opened]) -> Opened:
    def on(device: torch.device) -> nn.Module:
        return Ensemble([own.reopen(device) if own.reopen else own.network for own in members])

    first, *others = members
    return replace(
        first,
        network=Ensemble([own.network for own in members]),
        ambiguity=next((own.ambiguity for own in members if own.ambiguity), None),
        reopen=first.reopen and on,
        others=[own.names for own in others],
    )


def _hub_model(model: Definition, note: Path) -> Opened:
    """Reads the outputs as the pipeline of transformers does, which follows `problem_type`."""
    config = load_part(note, "AutoConfig")
    names = [config.id2label[index] for index in range(config.num_labels)]
    if config.model_type == "timm_wrapper":
        network = _timm_repository(folder_of(note))
        # transformers takes the keys of a dict of names for the names.
        names = names_in(getattr(network, "pretrained_cfg", {})) or names
    else:
        network, _ = load_model(note, "AutoModelForImageClassification", None, CPU)
    multi_label = config.problem_type == "multi_label_classification"
    defaults = {"output": "logits", "tensor": "logits", "multi_label": multi_label}
    if config.problem_type != "regression":
        return Opened(network, defaults, names)
    if model.output == "probabilities":
        network.register_forward_hook(_clipped)
    defaults = {"output": "probabilities", "tensor": "logits"}
    return Opened(network, defaults, names, output_hint=REGRESSION_HINT)


def _clipped(network: nn.Module, inputs: Any, output: Any) -> torch.Tensor:
    return (output if torch.is_tensor(output) else output.logits).clamp(0, 1)


def _timm_repository(folder: Path) -> nn.Module:
    """Loads with timm, because transformers fails on what newer releases of timm save."""
    import timm

    # Left to itself, timm hands this file to `torch.load`, which only a recent torch can read.
    file = folder / "model.safetensors"
    weights: dict[str, Any] = {"checkpoint_path": file} if file.exists() else {"pretrained": True}
    try:
        return timm.create_model(f"local-dir:{folder}", **weights).eval()
    except (OSError, RuntimeError, KeyError) as error:
        raise AuditError(f"timm cannot load the model in {folder}: {error}") from error


def _from_factory(model: Definition, weights: Path) -> Opened:
    factory = users_function(model.factory or "")
    try:
        network = factory()
    except (Exception, SystemExit) as error:  # It is the user's code.
        raise AuditError(
            f"The factory {model.factory} failed with {error!r}. It is called without arguments, "
            "in the pipeline's environment."
        ) from error
    if not isinstance(network, nn.Module):
        raise AuditError(f"The factory {model.factory} must return a torch.nn.Module.")
    names = names_in(network)
    if not model.weights:
        return Opened(network.eval(), names=names)
    checkpoint = checkpoint_in(weights, model.weights_key)
    ambiguity = checkpoint.load_into(network)
    return Opened(network.eval(), names=checkpoint.names or names, ambiguity=ambiguity)


def read_program(path: Path) -> torch.export.ExportedProgram:
    """Loads an exported program onto the CPU. torch would ask for the device of its export."""
    try:
        with zipfile.ZipFile(path) as archive:
            texts = {n: archive.read(n) for n in archive.namelist() if n.endswith(".json")}
            if not any(map(DEVICE_RECORD.search, texts.values())):
                return torch.export.load(path)
            with zipfile.ZipFile(moved := io.BytesIO(), "w") as copy:
                for name in archive.namelist():
                    if name in texts:
                        content = DEVICE_RECORD.sub(b'"type": "cpu", "index": null', texts[name])
                    else:  # The example input is pickled with its device, and is not needed.
                        content = b"" if "sample_inputs/" in name else archive.read(name)
                    copy.writestr(name, content)
        moved.seek(0)
        return torch.export.load(moved)
    except Exception as error:  # Each release of torch raises different errors.
        raise AuditError(
            f"{path} cannot be read as a torch.export program ({error}). Export it on the CPU, and "
            f"save it with torch.export.save, in torch {torch.__version__}."
        ) from error


def _exported(path: Path) -> Opened:
    program = read_program(path)
    if program.graph_signature.buffers_to_mutate or _is_in_training_mode(program.graph):
        raise AuditError(
            f"{path} was exported in training mode. Call model.eval() and export again."
        )
    input_node = next(
        n for n in program.graph.nodes if n.name in program.graph_signature.user_inputs
    )
    batch = input_node.meta["val"].shape[0]
    if not isinstance(batch, int):
        allowed = program.range_constraints.get(batch.node.expr)
        is_bounded = allowed and allowed.upper < LARGE_BATCH
        batch = int(max(allowed.lower, min(allowed.upper, 8))) if is_bounded else None

    def on(device: torch.device) -> nn.Module:
        return move_to_device_pass(program, str(device)).module()

    return Opened(on(CPU), batch=batch, reopen=on)


def _is_in_training_mode(graph: torch.fx.Graph) -> bool:
    """Batch statistics and dropout are fixed at export, and `eval` no longer turns them off."""
    flag_positions = {"aten.batch_norm.default": 5, "aten.dropout.default": 2}
    return any(
        node.args[flag_positions[name]]
        for node in graph.nodes
        if (name := str(node.target)) in flag_positions
    )


def is_torchscript(path: Path) -> bool:
    parts = zipfile.ZipFile(path).namelist() if zipfile.is_zipfile(path) else []
    return any(part.endswith("constants.pkl") for part in parts)


def _scripted(path: Path) -> Opened:
    if not is_torchscript(path):
        checkpoint_in(path)  # A pickled model, or one of Keras, gets its own message.
        raise AuditError(f"{path} has weights without a network. Add its `arch`, or a `factory`.")
    file = path.absolute()

    def on(device: torch.device) -> nn.Module:
        with warnings.catch_warnings(action="ignore"):
            return torch.jit.load(file, map_location=device).eval()

    try:
        network = on(CPU)
    except RuntimeError as error:
        raise AuditError(
            f"{path} cannot be loaded as TorchScript ({str(error).strip().splitlines()[0]}). Save "
            "it without optimize_for_inference, or load it in a `factory`, after its operators."
        ) from error
    return Opened(network, names=names_in(network), reopen=on)
