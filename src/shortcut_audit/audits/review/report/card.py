"""The model card: what was audited, as the study declares it and as it was checked."""

import pandas as pd

from shortcut_audit.audits.protocol import Context
from shortcut_audit.audits.review.results import Results
from shortcut_audit.core.blocks import Table
from shortcut_audit.core.errors import listing
from shortcut_audit.core.wording import count
from shortcut_audit.data.samples import class_names, tested
from shortcut_audit.models.external.config import FORM_NAMES, ExternalModel


def model_card(context: Context, name: str, results: Results) -> Table:
    model, classes = context.study.audited[name], class_names(context.samples)
    rows = results.scored(name, tested(context.samples))
    if name != model.name:
        facts = {"Model": f"{model.name}, repaired here"}
    elif isinstance(model, ExternalModel):
        facts = _external(
            model, results.known[model.name]["difference"], context.model_hashes[model.name]
        )
    else:
        start = "pretrained" if model.pretrained else "random"
        facts = {
            "Model": f"{model.arch}, trained here from {start} weights on all domains",
            "Training": f"{count(model.training.epochs, 'epoch')}, seed {model.seeds[0]}",
        }
        if "stress" in context.study.planned_audits:
            facts["Its forecasts"] = (
                "Made with the same model config, trained on a shift's source alone"
            )
    if tasks := context.study.dataset.tasks:
        facts["Tasks"] = ", ".join(tasks)
    else:
        facts |= {"Classes": ", ".join(classes), "Decision": "the most probable class"}
        if (threshold := context.threshold(name)) is not None:
            facts["Decision"] = f"“{classes[1]}” from a probability of {threshold:g}"
    facts["Tested on"] = (
        f"{count(len(rows), 'image')} of {count(rows['group_id'].nunique(), 'group')}"
    )
    return Table(f"The model card of “{name}”.", ["Item", ""], list(map(list, facts.items())))


def _external(model: ExternalModel, differences: pd.Series, hashes: list[str]) -> dict[str, str]:
    declared = model.input.model_dump(exclude_defaults=True, exclude={"transform"})
    if model.input.transform or model.hub or model.library_arch:
        preparer = "the owner's function" if model.input.transform else "its library's pipeline"
        declared = {"prepared by": preparer} | declared
    output_spec = model.model_dump(include={"output", "tensor", "head"}, exclude_none=True)
    known = (
        f"{count(len(differences), 'score')} reproduced to {differences.max():.1g}"
        if len(differences)
        else "none given"
    )
    facts = {
        "Model": f"Supplied as {FORM_NAMES[model.form]}" + f", {model.arch}" * bool(model.arch),
        "Files (SHA-256)": listing([digest[:16] for digest in hashes], 4, quote=False)
        if hashes
        else "",
        "On the hub": "" if hashes else model.hub or "",
        "Weights under the key": model.weights_key or "",
        "Input": "; ".join(f"{key} {value}" for key, value in declared.items()),
        "Output": "; ".join(f"{key} {value}" for key, value in output_spec.items()),
        "Known scores": known,
        "Its training data": "Listed in a table, and compared with the test images."
        if model.trained_on
        else "Unknown here. If the model was trained on these images, the scores are too high.",
    }
    return {key: value for key, value in facts.items() if value} | model.card
