"""Drafts a whole study, and writes it as YAML with a comment on each key."""

import re
import textwrap
from itertools import permutations
from pathlib import Path
from typing import Any

import pandas as pd
import yaml

from shortcut_audit.cli.drafting.columns import ATTRIBUTES, healthiness
from shortcut_audit.cli.drafting.datasets import MIN_SIZE, completed, find_dataset
from shortcut_audit.cli.drafting.inputs import Inputs, Section
from shortcut_audit.cli.drafting.predictions import Predictions
from shortcut_audit.core.errors import listing, problems_in
from shortcut_audit.core.text import fold, value_key
from shortcut_audit.data.config.dataset import DOMAIN
from shortcut_audit.data.metadata.tasks import BINARY_CODES
from shortcut_audit.data.splits import attribute_names, with_splits
from shortcut_audit.pipeline.preflight import audit_problems
from shortcut_audit.study.schema import Study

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
    "classes": "Each class with its labels, in the order of a model's outputs. If the model has "
    "fewer classes, list its own here, as in `{benign: [nv, bkl], malignant: [mel]}`.",
    "anatomy": "The publisher's masks or boxes.",
    "max_unreadable": "About this share of the table's images is not in the folder.",
    "split": "All images are test data. If the model was trained on some, leave those out.",
    "image_size": "The size at which images are edited and shown. An external model has its own.",
}
# These explain the keys that a model's entry may list as `guessed`.
GUESSES = {
    "arch": "The weights fit this architecture, and may fit its variants too.",
    "input": "A model's file does not say how its images are prepared, so these are only the usual "
    "values. With others than yours, the audit is of another model.",
    "output": "This is what the model's outputs for noise look like.",
    "classes": "The model does not name its outputs after dataset.classes, so these must be in the "
    "model's order. A single score is taken for the second of two classes.",
}
# A network is trained at this size within minutes on a CPU.
TRAINED_SIZE = 64
# An external model reads the files itself, so the images only need to be large enough to look at.
BROWSED_SIZE = 128
EXAMPLE_SHIFT = "# shifts: [{attribute: site, source: [A], target: [B]}]\n"


def draft_study(inputs: Inputs) -> str:
    predictions = Predictions(inputs) if inputs.predictions else None
    if predictions and not inputs.folder:
        name, dataset = predictions.file.name.partition(".")[0], predictions.dataset()
    else:
        dataset = find_dataset(inputs, list(predictions.scores) if predictions else [])
        name = (inputs.folder or Path()).resolve().name
    is_external = bool(inputs.model or inputs.factory or predictions)
    dataset, kept = completed(dataset)
    if is_external and "split" not in dataset.get("columns", {}):
        dataset["split"] = "test"
    tasks = dataset.pop("tasks", None)
    if not predictions:
        dataset["image_size"] = BROWSED_SIZE if is_external else TRAINED_SIZE
    elif tasks:
        if "label_separator" not in dataset:  # The tasks are columns of their own.
            del dataset["columns"]["label"]
        dataset, tasks, kept = dataset | {"classes": None, "tasks": tasks}, None, None
    text = _comment("These settings are guesses, so read them before you trust the results.")
    text += _comment("config/README.md describes every key.")
    text += _entry("name", re.sub(r"[^A-Za-z0-9_.-]+", "-", name).strip("-_.") or "study")
    text += f"\ndataset:\n{textwrap.indent(_dataset(dataset, tasks), '  ')}\n"
    if kept is not None:
        text += _summary(kept) + "\n"
    if not is_external:
        return text + _trained(dataset, kept)
    return text + _external(inputs, predictions, dataset, has_other_labels=bool(tasks))


def _dataset(dataset: Section, tasks: list[str] | None) -> str:
    keys = sorted((key for key in dataset if dataset[key]), key=lambda key: key == "classes")
    text = "".join(_comment(COMMENTS.get(key, "")) + _entry(key, dataset[key]) for key in keys)
    if len(classes := list(dataset.get("classes") or [])) == 2:
        negative, positive = classes
        text += _comment(f"{positive!r} is the positive class. If {negative!r} is, swap the two.")
    if tasks:
        advice = "For an external multi-label model, replace `classes` and `columns.label` by:"
        text += _comment(advice) + _comment(_entry("tasks", tasks))
    return text


def _trained(dataset: Section, kept: pd.DataFrame | None) -> str:
    shift = None if kept is None else _first_shift(dataset, kept)
    text = _comment(
        "Models are trained on the source and tested on the target. Without a shift, only the "
        "planted marker is tested."
    )
    text += _entry("shifts", [shift]) if shift else EXAMPLE_SHIFT
    text += "\n" + _comment(
        "`arch` can also be any timm or torchvision model, with `pretrained: true`."
    )
    return text + _entry("models", [{"name": "small", "arch": "small_cnn"}])


def _first_shift(dataset: Section, kept: pd.DataFrame) -> Section | None:
    """Picks a shift between two values of the likeliest attribute that both have every class."""
    preferred = [DOMAIN, *ATTRIBUTES, "center", "region"]
    for name in (name for name in preferred if name in attribute_names(kept) and name != "age"):
        sizes = pd.crosstab(kept[name], kept["class_name"]).min(axis=1).nlargest(3)
        for source, target in permutations(sizes.index[sizes >= MIN_SIZE], 2):
            shift = {"attribute": name, "source": [source], "target": [target]}
            study = Study.model_validate({"name": "draft", "dataset": dataset, "shifts": [shift]})
            with problems_in([]):
                if not audit_problems(study, with_splits(kept, study.dataset.split, study.seed)):
                    return shift
    return None


def _external(
    inputs: Inputs, predictions: Predictions | None, dataset: Section, has_other_labels: bool
) -> str:
    classes = dataset.get("classes") or {}
    labels = [value_key(own[0]) for own in classes.values()]
    # Labels that are numbers state their own order, unless sorting them as text gives another.
    is_sorted = labels == sorted(labels)
    is_ordered = is_sorted and all(own.isdecimal() or own in BINARY_CODES for own in labels)
    if predictions:
        entry, is_named = predictions.entry(dataset)
        # A single score is by custom that of the finding, or of the class that sorts last.
        if len(entry["head"]) == 1:
            is_ordered |= is_sorted and any(map(healthiness, labels[:1]))
        elif dataset.get("tasks") or not re.search(r"\d", entry["head"][0]):
            is_ordered = False
    else:
        from shortcut_audit.cli.drafting.models import model_entry  # It imports torch.

        entry, outputs = model_entry(inputs)
        spelled = [{fold(name.replace("_", " ")) for name in own} for own in (classes, outputs)]
        is_named = bool(outputs) and spelled[0] <= spelled[1]
    guessed = entry.pop("guessed", [])
    if not is_named and (has_other_labels or not is_ordered):
        guessed.append("classes")
    text = "".join(_comment(f"CHECK `{key}`: {GUESSES[key]}") for key in guessed)
    if guessed:
        text += _comment(
            "The model cannot pass on a guess. Add a few of its own scores, as in "
            "`known: {a.png: 0.93}`, or check the keys above and delete the line `guessed`."
        )
    if not inputs.folder:
        text += _comment("Columns that follow from the scores, as decisions do, are no attributes.")
    text += _comment("Add the `threshold` that the model is used at, if it is not 0.5.")
    entry = {key: value for key, value in (entry | {"guessed": guessed}).items() if value}
    return text + _entry("models", [entry])


def _summary(kept: pd.DataFrame) -> str:
    lines = [f"This gives {len(kept):,} images of {kept['group_id'].nunique():,} groups."]
    if (kept["group_id"] == kept["sample_id"]).all():
        lines = [f"This gives {len(kept):,} images. If a patient has several, set columns.group."]
    for name in ["class_name", *attribute_names(kept)]:
        counts = kept[name].value_counts()
        sizes = (f"{value!r} {size:,}" for value, size in counts.items())
        lines.append(f"{name}: {listing(sizes, 8, quote=False)}")
    return "".join(map(_comment, lines))


def _comment(text: str) -> str:
    return "".join(f"# {line}\n" for line in textwrap.wrap(text, 94))


def _entry(key: str, value: Any) -> str:
    style = None if isinstance(value, dict | list) else False
    return yaml.safe_dump(
        {key: value}, default_flow_style=style, sort_keys=False, allow_unicode=True, width=200
    )
