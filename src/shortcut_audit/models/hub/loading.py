"""Loads a fetched model, and never runs code that comes with it."""

from pathlib import Path
from typing import Any

import torch

from shortcut_audit.core.errors import AuditError, listing


def load_model(note: Path, kind: str, companion: str, device: torch.device) -> tuple[Any, Any]:
    """The model whose folder `note` names, and its processor, by transformers' class names."""
    import transformers

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    folder = Path(note.read_text(encoding="utf-8"))
    if not folder.is_dir():
        raise AuditError(f"The model in {folder} is gone. Delete {note} to fetch it again.")
    options = {"local_files_only": True, "trust_remote_code": False}
    # Most CPUs only emulate half precision.
    precision = torch.float32 if device.type == "cpu" else "auto"
    try:
        model, report = getattr(transformers, kind).from_pretrained(
            folder, dtype=precision, output_loading_info=True, **options
        )
        processor = getattr(transformers, companion).from_pretrained(folder, **options)
    except (OSError, ValueError, KeyError, RuntimeError, ImportError) as error:
        raise AuditError(
            f"{note.stem} cannot be loaded as {kind}: {str(error).splitlines()[0]}\n"
            "Check that the study names each model in its own role."
        ) from error
    # transformers would fill them with random numbers. An encoder's pooler is never used.
    if absent := sorted(key for key in report["missing_keys"] if not key.startswith("pooler.")):
        raise AuditError(f"As {kind}, {note.stem} lacks {listing(absent, 3)}. Name another model.")
    return model.to(device).eval(), processor
