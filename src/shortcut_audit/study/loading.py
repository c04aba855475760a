"""From YAML files and command-line overrides to a checked study."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import yaml
from pydantic import ValidationError
from pydantic_core import ErrorDetails

from shortcut_audit.core.errors import AuditError
from shortcut_audit.study.base import Part, merged
from shortcut_audit.study.schema import Study


class TextLoader(yaml.SafeLoader):
    """Leaves scalars as typed, for the schema to convert: `No`, `007` and `1.10` may be labels."""

    yaml_implicit_resolvers: dict[Any, Any] = {}

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode):
                if key.value in seen:
                    raise yaml.MarkedYAMLError(
                        problem=f"the key {key.value!r} is given twice", problem_mark=key.start_mark
                    )
                seen.add(key.value)
        return super().construct_mapping(node, deep)


TextLoader.add_implicit_resolver("tag:yaml.org,2002:null", re.compile(r"^(~|null|)$"), None)
TextLoader.add_implicit_resolver("tag:yaml.org,2002:merge", re.compile(r"^<<$"), None)


def load_study(path: Path | str, **overrides: Any) -> Study:
    """Read and check a study file. `overrides` are what `--config` would set."""
    return study_from([Path(path)], overrides)


def study_from(files: Sequence[Path], overrides: Mapping[str, Any]) -> Study:
    config: dict[str, Any] = {}
    for layer in [*map(_read, files), overrides]:
        config = merged(config, layer)
    config.pop("pathvars", None)  # Snakemake's own key, which moves the results.
    if (root := config.pop("data_root", None)) is not None:
        config = merged(config, {"dataset": {"root": str(root)}})
    return validated(Study, config, "The study is not valid:")


def overrides_from(pairs: Sequence[str]) -> dict[str, Any]:
    """Of `--config KEY=VALUE`. As for Snakemake, a value that is no YAML is text."""
    overrides: dict[str, Any] = {}
    for key, _, value in (pair.partition("=") for pair in pairs):
        try:
            overrides = merged(overrides, {key: yaml.load(value, TextLoader)})
        except yaml.YAMLError:
            overrides[key] = value
    return overrides


def validated(kind: type[Part], given: Mapping[str, Any], heading: str) -> Part:
    try:
        return kind.model_validate(given)
    except ValidationError as error:
        problems = "\n".join(f"  {_describe(problem)}" for problem in error.errors())
        raise AuditError(f"{heading}\n{problems}") from None


def _read(path: Path) -> dict[str, Any]:
    try:
        with path.open("rb") as file:
            content = yaml.load(file, TextLoader)
    except OSError as error:
        raise AuditError(f"Cannot open the study {path}: {error.strerror}.") from None
    except yaml.reader.ReaderError as error:
        raise AuditError(f"{path} is not UTF-8 text ({error.reason}). Save it as UTF-8.") from None
    except yaml.YAMLError as error:
        raise AuditError(f"{path} is not valid YAML: {error}") from None
    if not isinstance(content, dict):
        raise AuditError(f"{path} is not a study: it needs at least the keys `name` and `dataset`.")
    return content


def _describe(problem: ErrorDetails) -> str:
    where = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in problem["loc"])
    if problem["type"] == "value_error":
        what = problem["msg"].removeprefix("Value error, ")
    elif problem["type"] == "missing":
        what = "this key is required."
    elif problem["type"] == "model_type":
        what = f"expected keys with values, but got {problem['input']!r}."
    else:
        what = f"{problem['msg']}, but got {problem['input']!r}."
    return f"{where.lstrip('.') or 'study'}: {what}"
