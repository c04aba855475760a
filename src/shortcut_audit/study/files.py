"""Reads a study's YAML. A file that Snakemake's reader would fail on is refused, with the cause."""

import re
from pathlib import Path
from typing import Any

import yaml

from shortcut_audit.core.errors import AuditError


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


def read_study_file(path: Path) -> dict[str, Any]:
    try:
        with path.open(encoding="utf-8") as file:
            content = yaml.load(file, TextLoader)
        _require_convertible(path)
    except OSError as error:
        raise AuditError(f"Cannot open the study {path}: {error.strerror}.") from None
    except (UnicodeError, yaml.reader.ReaderError):
        raise AuditError(
            f"{path} is not UTF-8 text, which Snakemake needs. Save it as UTF-8."
        ) from None
    except yaml.YAMLError as error:
        raise AuditError(f"{path} is not valid YAML: {error}") from None
    if not isinstance(content, dict):
        raise AuditError(f"{path} is not a study: it needs at least the keys `name` and `dataset`.")
    return content


def _require_convertible(path: Path) -> None:
    """Refuses scalars that stop Snakemake, such as 0000-00-00, which it takes for a date."""
    loader = yaml.SafeLoader("")
    for token in yaml.scan(path.read_text("utf-8")):
        if isinstance(token, yaml.ScalarToken) and token.plain and token.value != "<<":
            tag = loader.resolve(yaml.ScalarNode, token.value, (True, False))
            try:
                loader.construct_object(yaml.ScalarNode(tag, token.value))
            except (ValueError, yaml.YAMLError):
                assert token.start_mark is not None
                raise AuditError(
                    f"{path}, line {token.start_mark.line + 1}: Snakemake would take {token.value} "
                    f"for a {tag.rpartition(':')[2]}, and fail. Put it in quotation marks."
                ) from None
