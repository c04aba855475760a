"""Names a model, and downloads it into the hub's cache, as it may be too large for a study."""

import re
from pathlib import Path
from typing import Annotated

from pydantic import Field

from shortcut_audit.core.errors import AuditError
from shortcut_audit.core.seeds import seed_for

# A model is given by its name on the Hugging Face hub, or by a folder.
HubModel = Annotated[str, Field(min_length=1)]
CONFIG_PATTERNS = ["*.json", "*.txt", "*.model", "*.jinja"]
# These are in order of preference. The libraries read .bin files without running their code.
WEIGHT_PATTERNS = [
    "model*.safetensors",
    "pytorch_model*.bin",
    "*diffusion_pytorch_model.safetensors",
    "*diffusion_pytorch_model.bin",
]


def file_key(name: str, identity: str) -> str:
    """Returns a readable file name that differs for each `identity`."""
    readable = re.sub(r"[^A-Za-z0-9_.]+", "-", name.rstrip("/").rpartition("/")[2]).strip("-.")
    return f"{readable[:60] or 'model'}-{seed_for(identity) % 16**6:06x}"


def fetch_model(name: str) -> Path:
    if (folder := Path(name).expanduser()).is_dir():
        return folder.resolve()
    from huggingface_hub import snapshot_download

    for weights in WEIGHT_PATTERNS:
        try:
            folder = Path(snapshot_download(name, allow_patterns=[*CONFIG_PATTERNS, weights]))
        except Exception as error:  # The client has many families of errors.
            raise AuditError(
                f"{name} is not a folder, and cannot be fetched from the Hugging Face hub: "
                f"{error}\n"
                "Check the name. A gated model needs `hf auth login`; without a connection, name "
                "a folder that holds the model."
            ) from error
        if any(folder.rglob(weights)):
            return folder
    raise AuditError(
        f"{name} has no weights that transformers or diffusers can read. Name another model."
    )
