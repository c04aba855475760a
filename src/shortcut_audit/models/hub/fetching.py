"""Downloads a model into the hub's cache, because it can be too large to copy into every study."""

from pathlib import Path

from shortcut_audit.core.errors import AuditError

CONFIG_PATTERNS = ["*.json", "*.txt", "*.model", "*.jinja"]
# These are in order of preference. The libraries read .bin files without running their code.
WEIGHT_PATTERNS = [
    "model*.safetensors",
    "pytorch_model*.bin",
    "*diffusion_pytorch_model.safetensors",
    "*diffusion_pytorch_model.bin",
]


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
