"""The large packages that few studies need."""

from importlib.util import find_spec

from shortcut_audit.core.errors import AuditError

TRANSFORMERS = {"transformers": "'transformers>=5,<6'"}
# Each extra's modules, with what pip calls them.
EXTRAS = {
    "cluster": {
        "snakemake_executor_plugin_slurm": "snakemake-executor-plugin-slurm",
        "snakemake_executor_plugin_cluster_generic": "snakemake-executor-plugin-cluster-generic",
    },
    "describe": TRANSFORMERS | {"sentencepiece": "sentencepiece"},
    "diffusers": {"diffusers": "diffusers"},
    "onnx": {"onnx": "onnx", "onnxruntime": "onnxruntime"},
    "perceptual": {"lpips": "lpips", "torch_fidelity": "torch-fidelity"},
    "tensorboard": {"tensorboard": "tensorboard"},
    "text": TRANSFORMERS | {"sentencepiece": "sentencepiece"},
    "transformers": TRANSFORMERS,
    "wandb": {"wandb": "wandb"},
    "xrv": {"torchxrayvision": "torchxrayvision"},
}


def require_extra(extra: str) -> None:
    if absent := [package for module, package in EXTRAS[extra].items() if not find_spec(module)]:
        raise AuditError(f"This needs the extra [{extra}]. Run: pip install {' '.join(absent)}")
