"""How much each model leans on a planted marker."""

from shortcut_audit.audits.protocol import Context, Sections
from shortcut_audit.audits.shortcut.audit import ShortcutAudit
from shortcut_audit.audits.shortcut.report.comparisons import (
    COMPARISON,
    comparison_blocks,
    comparison_finding,
)
from shortcut_audit.audits.shortcut.report.dose import dose_blocks
from shortcut_audit.audits.shortcut.report.energies import ENERGY, energy_blocks, triplet_galleries
from shortcut_audit.audits.shortcut.report.states import STATES, state_blocks
from shortcut_audit.audits.shortcut.results import Results
from shortcut_audit.core.blocks import Block, Caution, Heading, Section
from shortcut_audit.core.pictures import gallery
from shortcut_audit.core.wording import pooled, where
from shortcut_audit.data.samples import class_names
from shortcut_audit.edits.injection import marked_label

METHOD = (
    "A marker was stamped on a share of the “{0}” training images, and every test image was scored "
    "with and without it. Easy is the accuracy when only “{0}” images carry the marker. Robust is "
    "the accuracy on “{0}” images without the marker, and Conflict is the accuracy on other images "
    "with it. RWR-Gap is (Easy \N{MINUS SIGN} Robust) + (1 \N{MINUS SIGN} Conflict). It counts "
    "ordinary errors too, so it is above 0 even for a model that ignores the marker. Reliance is "
    "the mean change in the true and false positive rates that the marker causes: 0 for a model "
    "that ignores it, 1 for a model that sees nothing else."
)


def section(audit: ShortcutAudit, context: Context, results: Results) -> Section:
    classes, settings = class_names(context.samples), audit.settings
    marked = classes[marked_label(classes, settings.marked_class)]
    markers = [marker.name for marker in settings.markers]
    pooling = f" All but “{marked}” count as one class in these scores." * (len(classes) > 2)
    blocks: list[Block] = [
        *_cautions(context),
        gallery(zip(["no marker", *markers], results.examples, strict=True), "Random test images."),
    ]
    findings = context.reasons("planted_marker")
    for marker in markers:
        summary, epochs = (
            where(pooled(t), marker=marker) for t in (results.summary, results.epochs)
        )
        blocks += [
            Heading(f"Dose and response: {marker} marker"),
            *dose_blocks(context, summary),
            Heading(f"States of the test images: {marker} marker"),
            *state_blocks(summary, epochs),
            Heading(f"Where the models look: {marker} marker"),
            *energy_blocks(summary, marked),
            *triplet_galleries(
                where(results.triplets.panels, marker=marker), results.triplets.images, marked
            ),
        ]
    method = [METHOD.format(marked) + pooling, STATES, ENERGY.format(marked)]
    if len(results.comparisons):
        method.append(COMPARISON)
        findings.append(comparison_finding(results.comparisons))
        blocks += [Heading("Models compared"), *comparison_blocks(results.comparisons)]
    return Section("shortcut", "Planted marker", findings, blocks, method)


def _cautions(context: Context) -> list[Block]:
    return [
        Caution(
            f"“{model.name}” starts from weights that were trained on public chest X-rays. If "
            "these test images were among those X-rays, the model's scores are too high."
        )
        for model in context.study.trained
        if model.is_chest and model.pretrained
    ]


SECTIONS = Sections(section)
