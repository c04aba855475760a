"""Opens the results of a study's audits, with each audit's loader."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from shortcut_audit.audits.registry import module_of
from shortcut_audit.study.schema import Study


def load_results(study: Study, files: Mapping[str, Sequence[Path]]) -> dict[str, Any]:
    return {
        audit.name: module_of(audit.name, "steps.load").load(audit, files[audit.name])
        for audit in study.planned
    }
