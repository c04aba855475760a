"""An external model's checkpoint, which points to the user's files and holds their hashes."""

from collections.abc import Mapping
from contextlib import chdir
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from shortcut_audit.core.errors import AuditError, listing
from shortcut_audit.core.files import sha256
from shortcut_audit.core.tables import read_table
from shortcut_audit.data.config.dataset import Pixels, Source
from shortcut_audit.models.external.classifier import ExternalClassifier
from shortcut_audit.models.external.config import Definition
from shortcut_audit.models.external.sources import model_files
from shortcut_audit.models.tensors import load_tensors, save_tensors
from shortcut_audit.models.torch_classifier import EXTERNAL

# The keys of a repaired model's new weights start with this.
CHANGED = "changed/"


def save_pointer(
    classifier: ExternalClassifier, path: Path, originals: tuple[Path, Source, Pixels] | None = None
) -> None:
    """Saves the checkpoint.

    `originals` has the table of the samples' files, and the settings for reading them.
    """
    model = classifier.definition
    pointer: dict[str, Any] = {
        "model": model.part(Definition).model_dump(mode="json"),
        "classes": classifier.description.classes,
        "labels": dict(classifier.adapter.labels),
        "tasks": classifier.has_tasks,
        "batch": classifier.batch,
        "channels_last": classifier.channels_last,
        "fetched": classifier.fetched and str(classifier.fetched),
        "folder": str(Path.cwd()),
        "sha256": {str(file): sha256(file) for file in model_files(model)},
    }
    if originals and (classifier.transform or classifier.cases):
        files, source, pixels = originals
        keys: Any = dict.fromkeys(["format", "root", "phantom", "volumes"], True)
        location = source.model_dump(mode="json", include=keys | {"columns": {"views"}})
        pointer["originals"] = str(files), location, pixels.model_dump(mode="json")
    zooms = {} if classifier.zooms is None else {"zooms": torch.from_numpy(classifier.zooms)}
    save_tensors(zooms, {EXTERNAL: pointer}, path)


def save_changed(original: Path, weights: Mapping[str, Tensor], path: Path) -> None:
    """Saves a checkpoint that points to the same files, and replaces some of their weights."""
    tensors, fields = load_tensors(original)
    save_tensors(tensors | {CHANGED + key: tensor for key, tensor in weights.items()}, fields, path)


def follow_pointer(
    path: Path, tensors: Mapping[str, Tensor], pointer: dict[str, Any], folder: Path | None
) -> ExternalClassifier:
    path, model = path.resolve(), Definition(**pointer["model"])
    with chdir(_study_folder(path, pointer, folder)):
        fetched = pointer["fetched"] and Path(pointer["fetched"])
        if model.hub and Path(model.hub).expanduser().is_dir():
            fetched = Path(model.hub).expanduser()
        elif fetched and (beside := path.parent.parent.joinpath(*fetched.parts[-2:])).exists():
            fetched = beside
        tasks, labels = pointer.get("tasks", False), pointer.get("labels", {})
        classifier = ExternalClassifier(model, pointer["classes"], fetched, tasks, labels)
    classifier.batch = pointer.get("batch", classifier.batch)
    classifier.channels_last = pointer.get("channels_last", False)
    classifier.zooms = tensors["zooms"].numpy() if "zooms" in tensors else None
    changed = {k.removeprefix(CHANGED): t for k, t in tensors.items() if k.startswith(CHANGED)}
    classifier.network.load_state_dict(changed, strict=False)
    if "originals" in pointer:
        files, source, pixels = pointer["originals"]
        read_from_study(classifier, Path(files), Source(**source), Pixels(**pixels))
    return classifier


def read_from_study(
    classifier: ExternalClassifier, files: Path, source: Source, pixels: Pixels
) -> None:
    """The table of rows lies beside that of the files."""
    tables = (partial(read_table, own) for own in (files, files.with_name("rows.parquet")))
    classifier.read_from(next(tables), next(tables), source, pixels)


def _study_folder(path: Path, pointer: dict[str, Any], folder: Path | None) -> Path:
    """Finds the folder where the study's paths start. It may have moved with the results."""
    candidates = (
        [folder] if folder else [Path.cwd(), *path.parents, Path(pointer.get("folder", ""))]
    )
    for candidate in candidates:
        expected = ((candidate / file, digest) for file, digest in pointer["sha256"].items())
        if all(file.is_file() and sha256(file) == digest for file, digest in expected):
            return candidate
    raise AuditError(
        f"{listing(pointer['sha256'], 3)}: a file of the model is gone, or has changed since it "
        "was checked. Run the study again, or give load_classifier the `folder` that it ran in."
    )
