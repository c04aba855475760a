"""Writes the draft as YAML, with a comment on each key."""

import re
import textwrap
from pathlib import Path
from typing import Any

import pandas as pd
import yaml

from shortcut_audit.cli.drafting.choosing import completed, first_shift
from shortcut_audit.cli.drafting.finding import find_dataset
from shortcut_audit.data.splits import attribute_names

COMMENTS = {
    "format": "How the folder is read.",
    "metadata": "The metadata table, relative to the root.",
    "layout": "What each level of folders stands for.",
    "path_template": "Each image's path, from the table's columns. ** stands for any folders.",
    "columns": "Check these. `group` is the patient or lesion, whose images stay in one split. "
    "Without a `split`, one is drawn.",
    "attributes": "Your name for an attribute, and its column. To bin one, write "
    "{column: Age, bins: [40, 60]}.",
    "label_separator": "Some cells hold several labels.",
    "uncertain": "Decide what the label -1 means: positive, negative, unlabelled or drop.",
    "blank": "Decide what a blank label means: negative, unlabelled or drop.",
    "filters": "Conditions that a row must meet.",
    "classes": "Each class with its labels, in the order of a model's outputs. The marker is "
    "planted on the last.",
    "max_unreadable": "About this share of the table's images is not in the folder.",
    "image_size": "The images are kept small, so that a laptop is enough.",
}
EXAMPLE_SHIFT = "# shifts: [{attribute: site, source: [A], target: [B]}]\n"


def draft_study(root: Path, table: Path | None = None) -> str:
    root = root.absolute()
    detected = find_dataset(root, table)
    tasks = detected.pop("tasks", None)  # Tasks need an external model, which a draft lacks.
    dataset, kept = completed(detected)
    name = re.sub(r"[^A-Za-z0-9_.-]+", "-", root.resolve().name).strip("-_.") or "study"
    text = _comment("Guessed from the folder, so read it before you trust the results.")
    text += _comment("config/README.md describes every key.") + _entry("name", name)
    text += "\ndataset:\n"
    last = {key: dataset[key] for key in ["classes"] if key in dataset}
    others = {key: value for key, value in dataset.items() if key not in last}
    for key, value in (others | {"image_size": 64} | last).items():
        if value:
            text += textwrap.indent(_comment(COMMENTS.get(key, "")) + _entry(key, value), "  ")
    if len(classes := list(dataset.get("classes") or [])) == 2:
        note = f"{classes[1]!r} is the positive class. If {classes[0]!r} is, swap the two."
        text += textwrap.indent(_comment(note), "  ")
    if tasks:
        note = "For an external multi-label model, replace `classes` and `columns.label` by:"
        text += textwrap.indent(_comment(note) + _comment(_entry("tasks", tasks)), "  ")
    shift = None
    if kept is not None and len(kept):
        text += "\n" + _summary(kept)
        shift = first_shift(dataset, kept)
    text += "\n" + _comment(
        "Models are trained on the source and tested on the target. Without a shift, only the "
        "planted marker is tested."
    )
    text += _entry("shifts", [shift]) if shift else EXAMPLE_SHIFT
    text += "\n" + _comment(
        "`arch` can also be any timm or torchvision model, with `pretrained: true`."
    )
    return text + _entry("models", [{"name": "small", "arch": "small_cnn"}])


def _summary(kept: pd.DataFrame) -> str:
    lines = [f"This gives {len(kept):,} images of {kept['group_id'].nunique():,} groups."]
    if (kept["group_id"] == kept["sample_id"]).all():
        lines = [f"This gives {len(kept):,} images. If a patient has several, set columns.group."]
    for name in ["class_name", *attribute_names(kept)]:
        counts = kept[name].value_counts()
        listed_counts = ", ".join(f"{value!r} {size:,}" for value, size in counts.head(8).items())
        lines.append(f"{name}: {listed_counts}{', ...' * (len(counts) > 8)}")
    return "".join(map(_comment, lines))


def _comment(text: str) -> str:
    return "".join(f"# {line}\n" for line in textwrap.wrap(text, 94))


def _entry(key: str, value: Any) -> str:
    style = None if isinstance(value, dict | list) else False
    return yaml.safe_dump(
        {key: value}, default_flow_style=style, sort_keys=False, allow_unicode=True, width=200
    )
