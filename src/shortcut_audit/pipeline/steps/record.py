"""Records what a run rests on: the resolved study, its inputs, the code and the packages."""

import hashlib
import json
import platform
from importlib.metadata import distributions
from pathlib import Path

from shortcut_audit.core.files import FORMAT_VERSION, write_text
from shortcut_audit.core.tables import read_table
from shortcut_audit.study.schema import Study


def main(
    study: Study, code: str, models: dict[str, list[str]], tables: Path, files: Path, record: Path
) -> None:
    metadata, images = read_table(tables).query("size >= 0"), read_table(files)
    listed = "".join(images["path"] + " " + images["sha256"] + "\n")
    packages = {package.name.lower(): package.version for package in distributions()}
    content = {
        "format_version": FORMAT_VERSION,
        "study": study.model_dump(mode="json"),
        "tables_sha256": dict(zip(metadata["path"], metadata["sha256"], strict=True)),
        "images_sha256": hashlib.sha256(listed.encode()).hexdigest(),
        "code_sha256": code,
        "model_sha256": models,
        "python": platform.python_version(),
        "packages": dict(sorted(packages.items())),
    }
    write_text(json.dumps(content, indent=2, ensure_ascii=False) + "\n", record)
