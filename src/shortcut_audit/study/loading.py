"""Builds a checked study from YAML files and command-line overrides."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import yaml

from shortcut_audit.core.settings import merged, validated
from shortcut_audit.study.files import TextLoader, read_study_file
from shortcut_audit.study.schema import Study


def load_study(path: Path | str, **overrides: Any) -> Study:
    """Read and check a study file. `overrides` are what `--config` would set."""
    return study_from([Path(path)], overrides)


def study_from(files: Sequence[Path], overrides: Mapping[str, Any]) -> Study:
    config: dict[str, Any] = {}
    for layer in [*map(read_study_file, files), overrides]:
        config = merged(config, layer)
    config.pop("pathvars", None)  # Snakemake's own key, which moves the results.
    if (root := config.pop("data_root", None)) is not None:
        config = merged(config, {"dataset": {"root": str(root)}})
    return validated(Study, config, "The study is not valid:")


def overrides_from(pairs: Sequence[str]) -> dict[str, Any]:
    """Parses `--config KEY=VALUE` pairs. As in Snakemake, a value that is not YAML is text."""
    overrides: dict[str, Any] = {}
    for key, _, value in (pair.partition("=") for pair in pairs):
        try:
            overrides = merged(overrides, {key: yaml.load(value, TextLoader)})
        except yaml.YAMLError:
            overrides[key] = value
    return overrides
