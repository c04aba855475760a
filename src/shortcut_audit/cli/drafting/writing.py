"""Writes the draft as YAML, with a comment on each key."""

import re
import textwrap
from typing import Any

import pandas as pd
import yaml

from shortcut_audit.cli.drafting.choosing import completed, first_shift
from shortcut_audit.cli.drafting.finding import Section, find_dataset
from shortcut_audit.cli.drafting.given import Given
from shortcut_audit.cli.drafting.predictions import dataset_of, predictions_entry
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
    "classes": "Each class with its labels, in the order of a model's outputs.",
    "max_unreadable": "About this share of the table's images is not in the folder.",
    "split": "All images are test data. If the model was trained on some, leave those out.",
    "image_size": "The size at which images are edited and shown. An external model has its own.",
}
GUESSED_INPUT = (
    "CHECK `input`: a model's file does not say how its images are prepared, so these are only "
    "the usual values. With others than yours, the audit is of another model. To confirm them, add "
    "a few of your own scores, as in `known: {a.png: 0.93}`."
)
OWN_COLUMNS = (
    "Columns that follow from the scores, such as a decision, are not among the attributes."
)
TRAINED_SIZE, BROWSED_SIZE = 64, 128
EXAMPLE_SHIFT = "# shifts: [{attribute: site, source: [A], target: [B]}]\n"


def draft_study(given: Given) -> str:
    source = given.folder or given.predictions
    assert source
    detected = find_dataset(source, given.table) if given.folder else dataset_of(source)
    is_external = bool(given.model or given.factory or given.predictions)
    tasks = detected.pop("tasks", None)
    if is_external and "split" not in detected.get("columns", {}):
        detected["split"] = "test"
    dataset, kept = completed(detected)
    kept = None if tasks and given.predictions else kept
    if tasks and given.predictions:
        # The tasks are columns of their own, unless the label's column lists them.
        unused = [] if "label_separator" in dataset else ["label"]
        columns = {role: name for role, name in dataset["columns"].items() if role not in unused}
        dataset, tasks = dataset | {"columns": columns, "classes": None, "tasks": tasks}, None
    if not given.predictions:
        dataset["image_size"] = BROWSED_SIZE if is_external else TRAINED_SIZE
    name = source.resolve().name if given.folder else source.name.partition(".")[0]
    text = _comment("These settings are guesses, so read them before you trust the results.")
    text += _comment("config/README.md describes every key.")
    text += _entry("name", re.sub(r"[^A-Za-z0-9_.-]+", "-", name).strip("-_.") or "study")
    text += f"\ndataset:\n{textwrap.indent(_dataset(dataset, tasks), '  ')}"
    if kept is not None and len(kept):
        text += "\n" + _summary(kept)
    return f"{text}\n{_external(given, dataset) if is_external else _trained(dataset, kept)}"


def _dataset(dataset: Section, tasks: list[str] | None) -> str:
    keys = sorted((key for key in dataset if dataset[key]), key=lambda key: key == "classes")
    text = "".join(_comment(COMMENTS.get(key, "")) + _entry(key, dataset[key]) for key in keys)
    if len(classes := list(dataset.get("classes") or [])) == 2:
        text += _comment(
            f"{classes[1]!r} is the positive class. If {classes[0]!r} is, swap the two."
        )
    if tasks:
        text += _comment(
            "For an external multi-label model, replace `classes` and `columns.label` by:"
        )
        text += _comment(_entry("tasks", tasks))
    return text


def _trained(dataset: Section, kept: pd.DataFrame | None) -> str:
    shift = first_shift(dataset, kept) if kept is not None and len(kept) else None
    text = _comment(
        "Models are trained on the source and tested on the target. Without a shift, only the "
        "planted marker is tested."
    )
    text += _entry("shifts", [shift]) if shift else EXAMPLE_SHIFT
    text += "\n" + _comment(
        "`arch` can also be any timm or torchvision model, with `pretrained: true`."
    )
    return text + _entry("models", [{"name": "small", "arch": "small_cnn"}])


def _external(given: Given, dataset: Section) -> str:
    if given.predictions:
        names = list(dataset.get("tasks") or dataset.get("classes") or [])
        entry = predictions_entry(given.predictions, names)
    else:
        from shortcut_audit.cli.drafting.models import model_entry  # It imports torch.

        entry = model_entry(given)
    text = _comment(GUESSED_INPUT) * ("input" in entry)
    text += _comment(OWN_COLUMNS) * bool(given.predictions and not given.folder)
    text += _comment("Add the `threshold` that the model is used at, if it is not 0.5.")
    return text + _entry("models", [entry])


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
