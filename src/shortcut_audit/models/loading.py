"""Opens a checkpoint of the pipeline: a trained network, or a pointer to an external model."""

from pathlib import Path

from shortcut_audit.models.classifier import EXTERNAL, Classifier, Description
from shortcut_audit.models.tensors import load_tensors


def load_classifier(path: Path, folder: Path | None = None) -> Classifier:
    """A checkpoint of the pipeline, on the CPU and ready to predict."""
    tensors, fields = load_tensors(path)
    if EXTERNAL in fields:
        from shortcut_audit.models.external.pointer import follow_pointer  # Slow to import.

        return follow_pointer(path, tensors, fields[EXTERNAL], folder)
    kept = Description(**fields)
    network = kept.build()
    network.load_state_dict(tensors)
    return Classifier(network, kept).eval()
