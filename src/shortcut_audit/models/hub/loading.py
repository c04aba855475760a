"""Loads a fetched model, and never runs code that comes with it."""

from pathlib import Path
from typing import Any

import torch

from shortcut_audit.core.errors import AuditError, listing
from shortcut_audit.models.checkpoints import require_downloaded


def load_model(
    note: Path, kind: str, companion: str | None, device: torch.device
) -> tuple[Any, Any]:
    """Loads the model whose folder `note` names, and its processor.

    `kind` and `companion` are the names of their classes in transformers.
    """
    # Most CPUs only emulate half precision.
    precision = torch.float32 if device.type == "cpu" else "auto"
    model, report = load_part(note, kind, dtype=precision, output_loading_info=True)
    # transformers would fill missing weights at random. An encoder's pooler is never used.
    if absent := sorted(key for key in report["missing_keys"] if not key.startswith("pooler.")):
        raise AuditError(f"As {kind}, {note.stem} lacks {listing(absent, 3)}. Name another model.")
    return model.to(device).eval(), companion and load_part(note, companion)


def load_part(note: Path, kind: str, **options: Any) -> Any:
    import transformers

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    for file in sorted(folder_of(note).glob("*.safetensors")):
        require_downloaded(file)
    try:
        return getattr(transformers, kind).from_pretrained(
            folder_of(note), local_files_only=True, trust_remote_code=False, **options
        )
    except (OSError, ValueError, KeyError, RuntimeError, ImportError) as error:
        raise AuditError(
            f"{note.stem} cannot be loaded as {kind}: {str(error).strip().splitlines()[0]}\n"
            "Check that its files are complete, and that the study names each model in the right "
            "role. A model without a processor needs `size`, `mean` and `std` in its `input`."
        ) from error


def load_diffusion(note: Path, device: torch.device) -> tuple[Any, Any]:
    """Loads the network and the scheduler of an unconditional diffusers pipeline on pixels."""
    import diffusers

    diffusers.logging.set_verbosity_error()
    folder = folder_of(note)
    # Early pipelines keep all their files in one folder.
    unet, schedule = (
        folder / p if (folder / p).is_dir() else folder for p in ("unet", "scheduler")
    )
    refusal = (
        f"{note.stem} is not an unconditional diffusers pipeline on pixels, such as DDPMPipeline"
    )
    try:
        config = diffusers.UNet2DModel.load_config(unet)
        scheduler_config = diffusers.DDPMScheduler.load_config(schedule)
        conditional = config.get("num_class_embeds") or config.get("class_embed_type")
        latent = any((folder / part).is_dir() for part in ("vae", "vqvae"))
        discrete = "beta_schedule" in scheduler_config
        if config.get("_class_name") != "UNet2DModel" or conditional or latent or not discrete:
            raise AuditError(f"{refusal}. Name another model.")
        network, report = diffusers.UNet2DModel.from_pretrained(
            unet, local_files_only=True, low_cpu_mem_usage=False, output_loading_info=True
        )
        scheduler = diffusers.DDPMScheduler.from_config(scheduler_config)
    except (OSError, ValueError, RuntimeError) as error:
        raise AuditError(f"{refusal}: {str(error).splitlines()[0]}") from error
    if absent := report["missing_keys"]:
        raise AuditError(f"{note.stem} lacks {listing(absent, 3)}. Name another model.")
    return network.to(device).eval().requires_grad_(False), scheduler


def folder_of(note: Path) -> Path:
    folder = note if note.is_dir() else Path(note.read_text(encoding="utf-8"))
    if not folder.is_dir():
        raise AuditError(f"The model in {folder} is gone. Delete {note} to fetch it again.")
    return folder
