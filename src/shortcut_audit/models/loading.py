"""Opens a checkpoint of the pipeline: a trained network, or a pointer to an external model."""

from contextlib import chdir
from pathlib import Path

from shortcut_audit.core.errors import AuditError
from shortcut_audit.core.user_code.references import code_file
from shortcut_audit.models.classifier import EXTERNAL, Classifier, Description
from shortcut_audit.models.tensors import load_tensors


def load_classifier(path: Path, folder: Path | None = None) -> Classifier:
    """A checkpoint of the pipeline, on the CPU and ready to predict."""
    tensors, fields = load_tensors(path)
    if EXTERNAL in fields:
        from shortcut_audit.models.external.pointer import follow_pointer  # Slow to import.

        return follow_pointer(path, tensors, fields[EXTERNAL], folder)
    kept = Description(**fields)
    with chdir(_code_folder(kept.arch, path, folder)):
        network = kept.build()
    try:
        network.load_state_dict(tensors)
    except RuntimeError as error:
        raise AuditError(
            f"{path} does not fit {kept.arch} as it is today: {error} Run the study again."
        ) from error
    return Classifier(network, kept).eval()


def _code_folder(arch: str, path: Path, named: Path | None) -> Path:
    """Where the file of a user's architecture is found from: the folder that the study ran in."""
    file = code_file(arch)
    places = [named] if named else [Path.cwd(), *path.resolve().parents]
    return next((place for place in places if file and (place / file).is_file()), named or Path())
