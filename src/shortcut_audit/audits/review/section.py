"""Puts each model's findings and their evidence together, and describes the model."""

import pandas as pd

from shortcut_audit.audits.protocol import Context, Sections
from shortcut_audit.audits.review.audit import ReviewAudit
from shortcut_audit.audits.review.report.evidence import METHODS, evidence_blocks, tally
from shortcut_audit.audits.review.report.images import (
    CARD_IMAGES,
    counterfactual_blocks,
    edit_picture,
    example_pairs,
    failures,
    group_picture,
)
from shortcut_audit.audits.review.results import ModelReview, Results
from shortcut_audit.core.blocks import Block, Gallery, Heading, Section, Table
from shortcut_audit.core.errors import listing
from shortcut_audit.core.links import EDIT_CHECKS, GROUP_CHECKS
from shortcut_audit.core.pictures import gallery
from shortcut_audit.core.predictions import CLEAN
from shortcut_audit.core.wording import count, quoted
from shortcut_audit.data.samples import tested
from shortcut_audit.models.external.config import FORM_NAMES, ExternalModel


def section(audit: ReviewAudit, context: Context, results: Results) -> Section:
    blocks: list[Block] = []
    for name in context.study.audited:
        blocks += evidence_blocks(context.result, name, results[name])
        if len(context.images) and not context.study.dataset.tasks:
            blocks += [Heading(f"“{name}”: mistakes"), failures(context, name, results[name])]
    if audit.counterfactual_specs:
        blocks.append(Heading("The review's counterfactuals"))
        blocks += counterfactual_blocks(context, next(iter(results.values())))
    briefs = [tally(context.result, name) for name in context.study.audited]
    return Section("review", "Review", briefs, blocks, METHODS)


def appendix(audit: ReviewAudit, context: Context, results: Results) -> Section:
    blocks: list[Block] = []
    for name in context.study.audited:
        blocks += [Heading(f"“{name}”: model card"), model_card(context, name, results[name])]
    finding = f"The verdicts hold only for {quoted(context.study.audited)} as described here."
    return Section(
        "models", "Models", [finding], blocks, about={"check": ("guessed", "orientation")}
    )


def picture(
    audit: ReviewAudit, context: Context, results: Results, finding: pd.Series
) -> Gallery | None:
    review, name = results[finding["model"]], finding["subject"]
    if finding["check"] in EDIT_CHECKS and pd.notna(finding["test"]):
        return edit_picture(context, review, finding)
    if finding["check"] in GROUP_CHECKS and pd.notna(finding["value"]):
        return group_picture(context, review, finding)
    if finding["check"] != "reliance" or pd.isna(finding["level"]):
        return None
    pair = finding[["reference", "level"]].tolist()
    images = example_pairs(review.folds[name], pair, CARD_IMAGES)
    labels = f"With {name} {pair[0]}", f"The same images, as if with {name} {pair[1]}"
    return gallery(zip(labels, images, strict=True), "Both rows are generated.")


SECTIONS = Sections(section, appendix=appendix, picture=picture)


def model_card(context: Context, name: str, review: ModelReview) -> Table:
    model, classes = context.study.audited[name], context.cohort.tasks[0].classes
    rows = tested(context.samples)
    if review.predictions:  # A repaired model may have been tested on fewer.
        rows = rows[rows["sample_id"].isin(review.predictions[CLEAN]["sample_id"])]
    if name != model.name:
        facts = {"Model": f"{model.name}, repaired here"}
    elif isinstance(model, ExternalModel):
        facts = _external(model, review.known["difference"], context.record["model_sha256"][name])
    else:
        start = "pretrained" if model.pretrained else "random"
        facts = {
            "Model": f"{model.arch}, trained here from {start} weights on all domains",
            "Training": f"{count(model.training.epochs, 'epoch')}, seed {model.seeds[0]}",
        }
    if tasks := context.study.dataset.tasks:
        facts["Tasks"] = ", ".join(tasks)
    else:
        facts |= {"Classes": ", ".join(classes), "Decision": "the most probable class"}
        if (threshold := context.threshold(name)) is not None:
            facts["Decision"] = f"“{classes[1]}” from a probability of {threshold:g}"
    groups = rows["group_id"].nunique()
    facts["Tested on"] = f"{count(len(rows), 'image')} of {count(groups, 'group')}"
    return Table(f"The model card of “{name}”.", ["Item", ""], list(map(list, facts.items())))


def _external(model: ExternalModel, differences: pd.Series, hashes: list[str]) -> dict[str, str]:
    declared = model.input.model_dump(exclude_defaults=True, exclude={"transform"})
    if model.embeddings:
        declared = {"taken as": "embeddings"}
    elif model.form == "memory" and not model.input.orientation:
        declared = {"prepared by": "the caller's transform, or else as floats from 0 to 1"}
    elif model.input.transform or model.hub or model.library_arch:
        preparer = "the owner's function" if model.input.transform else "its library's pipeline"
        declared = {"prepared by": preparer} | declared
    output_spec = model.model_dump(include={"output", "tensor", "head"}, exclude_none=True)
    known = "none given"
    if len(differences):
        known = f"{count(len(differences), 'score')} reproduced to {differences.max():.1g}"
    arch = f", {model.arch}" if model.arch else ""
    hashed = "Weights" if model.form == "memory" else "Files"
    digests = listing([digest[:16] for digest in hashes], 4, quote=False) if hashes else ""
    facts = {
        "Model": f"Supplied as {FORM_NAMES[model.form]}{arch}",
        f"{hashed} (SHA-256)": digests,
        "On the hub": "" if hashes else model.hub or "",
        "Weights under the key": model.weights_key or "",
        "Input": "; ".join(f"{key} {value}" for key, value in declared.items()),
        "Output": "; ".join(f"{key} {value}" for key, value in output_spec.items()),
        "Known scores": known,
        "Guessed": ", ".join(model.open_guesses),
        "Its training data": "Listed, and compared with the test images."
        if model.knows_training_data
        else "Unknown here. If the model was trained on these images, the scores are too high.",
    }
    return {key: value for key, value in facts.items() if value} | model.card
