"""Opens a checkpoint of the pipeline: a trained network, or a pointer to an external model."""

from contextlib import chdir
from pathlib import Path

from shortcut_audit.core.errors import AuditError
from shortcut_audit.core.user_code.functions import code_file
from shortcut_audit.models.classifier import Description
from shortcut_audit.models.tensors import load_tensors
from shortcut_audit.models.torch_classifier import EXTERNAL, TorchClassifier, untrained_network


def load_classifier(path: Path, folder: Path | None = None) -> TorchClassifier:
    """Loads a checkpoint of the pipeline onto the CPU, ready to predict."""
    tensors, fields = load_tensors(path)
    if EXTERNAL in fields:
        from shortcut_audit.models.external.pointer import follow_pointer  # Slow to import.

        return follow_pointer(path, tensors, fields[EXTERNAL], folder)
    description = Description(**fields)
    with chdir(_code_folder(description.arch, path, folder)):
        network = untrained_network(description)
    try:
        network.load_state_dict(tensors)
    except RuntimeError as error:
        raise AuditError(
            f"{path} does not fit {description.arch} as it is today: {error} Run the study again."
        ) from error
    return TorchClassifier(network, description).eval()


def _code_folder(arch: str, path: Path, folder: Path | None) -> Path:
    """Finds the folder that the study ran in, where the path of a user's architecture starts."""
    file = code_file(arch)
    candidates = [folder] if folder else [Path.cwd(), *path.resolve().parents]
    return next(
        (candidate for candidate in candidates if file and (candidate / file).is_file()),
        folder or Path(),
    )
