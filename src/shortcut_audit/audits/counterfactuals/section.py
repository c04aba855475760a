"""How the generators compare, and what their images look like."""

import pandas as pd

from shortcut_audit.audits.counterfactuals.audit import CounterfactualsAudit
from shortcut_audit.audits.counterfactuals.results import Results
from shortcut_audit.audits.counterfactuals.tables import comparison, details, under
from shortcut_audit.audits.protocol import Context, Sections
from shortcut_audit.core.blocks import Block, Caution, Gallery, Heading, Section, Text
from shortcut_audit.core.pictures import difference, gallery
from shortcut_audit.core.wording import PERCENT, estimate, one, quoted, where
from shortcut_audit.data.config.graph import Intervention
from shortcut_audit.data.config.shifts import target_of, title_of
from shortcut_audit.data.samples import examples_of, in_target
from shortcut_audit.generators.store import COUNTERFACTUAL, Store
from shortcut_audit.generators.validity.effectiveness import failure_reason_of

METHOD = (
    "A generator makes counterfactuals of held-out images: it changes one attribute, and all that "
    "this attribute causes. A null edit takes the same way through the generator and changes "
    "nothing. Attribute classifiers, trained on real images alone, then predict the attributes of "
    "each image. Convincing them does not show that an image is realistic, or that its label was "
    "kept."
)
FINE_TUNED = (
    "These generators were fine-tuned to convince networks that learned from the same images as "
    "the attribute classifiers: {}. Fine-tuning can find what sways such networks instead of how "
    "the attribute looks, so inspect the images."
)
WHOLE_RESIDUAL = (
    "At temperature 1, each pixel's residual is added back in full. Composition is then zero "
    "however poor the generator is. This applies to {}."
)
GAIN, FAINT_CHANGE = 3, 40


def section(audit: CounterfactualsAudit, context: Context, results: Results) -> Section:
    summary, stores = results.summary, results.stores
    study, findings = context.study, list[str]()
    blocks: list[Block] = [comparison(study, summary)]
    learned = [generator for generator in study.generators if generator.kind != "phantom"]
    notes = {
        FINE_TUNED: [generator.name for generator in learned if generator.fine_tuning],
        WHOLE_RESIDUAL: [generator.name for generator in learned if generator.temperature == 1],
    }
    blocks += [Text(note.format(quoted(names))) for note, names in notes.items() if names]
    if study.counterfactuals.split != "test":
        blocks.insert(0, Caution("These are validation images, for tuning. Do not report them."))
    for intervention in study.interventions:
        shift, rows = intervention.shift, under(summary, intervention)
        intervention_stores = [store for store in stores if store.intervention == intervention.key]
        title = title_of(shift) if shift else f"Another {intervention.node}"
        blocks += [
            Heading(title),
            _examples(context, intervention, intervention_stores),
            details(study, rows),
        ]
        findings += [
            _shift_finding(intervention, store.generator, where(rows, generator=store.generator))
            for store in intervention_stores
            if shift
        ]
    if not all(intervention.shift for intervention in study.interventions):
        findings += _graph_findings(summary)
    return Section("counterfactuals", "Counterfactuals", findings, blocks, [METHOD])


def _shift_finding(intervention: Intervention, generator: str, rows: pd.DataFrame) -> str:
    assert intervention.shift
    generated, null, real = (
        estimate(one(rows, attribute=intervention.node, metric=metric), PERCENT)
        for metric in ("accuracy", "accuracy_null_edit", "accuracy_real")
    )
    sentences = [
        f"The attribute classifier takes {generated} of the images of the generator “{generator}” "
        f"for {target_of(intervention.shift)}, against {null} of the null edits and {real} of "
        "the real target.",
        *(
            f"The prediction of {row['attribute']} is unchanged in {estimate(row, PERCENT)}."
            for _, row in where(rows, metric="unchanged").iterrows()
        ),
    ]
    failure_reason = failure_reason_of(rows)
    return " ".join(sentences) + (
        f" The counterfactuals should not be trusted: {failure_reason}." if failure_reason else ""
    )


def _graph_findings(summary: pd.DataFrame) -> list[str]:
    def describe(rows: pd.DataFrame) -> str:
        return "; ".join(
            f"{row['attribute']} is off by {estimate(row, '#.3g')}"
            if row["metric"].endswith("mae")
            else f"{row['attribute']} is right in {estimate(row, '.1%')}"
            for _, row in rows.iterrows()
        )

    intervened = summary[
        summary["shift"].isna() & (summary["attribute"] == summary["intervention"])
    ]
    intervened = intervened[intervened["metric"].isin(["mae", "accuracy"])]
    real = summary[summary["metric"].isin(["judge_mae", "judge_accuracy"])]
    return [
        *(
            f"When “{name}” sets the attribute, {describe(rows)}."
            for name, rows in intervened.groupby("generator", sort=False)
        ),
        f"On real images, according to the same attribute classifiers, {describe(real)}.",
    ]


def _examples(context: Context, intervention: Intervention, stores: list[Store]) -> Gallery:
    samples, table, node = context.samples, stores[0].table(), intervention.node
    shown = examples_of(samples.loc[table.index]).index
    originals = context.images[shown]
    generated = {
        s.generator: s.images(COUNTERFACTUAL)[table.index.get_indexer(shown)] for s in stores
    }
    strongest = max(
        pd.Series(abs(m.astype(int) - originals).flat).quantile(0.99) for m in generated.values()
    )
    gain = GAIN if strongest < 2 * FAINT_CHANGE else 0.5
    rows = [("Factual", originals)]
    for generator, images in generated.items():
        rows += [(generator, images), (f"{generator}: change", difference(images, originals, gain))]
    caption = (
        f"Random held-out images with their {node} and its new value, each generator's "
        f"counterfactuals, and the change times {gain:g}, where grey means no change."
    )
    if shift := intervention.shift:
        real = samples[in_target(samples, shift) & (samples["split"] == "train")]
        rows.append((f"real {target_of(shift)}", context.images[examples_of(real).index]))
        caption += " The last row shows other, real cases from the target."
    values = table.loc[shown, [f"factual_{node}", f"counterfactual_{node}"]].map(_short)
    notes = [[f"{before} \N{RIGHTWARDS ARROW} {after}" for before, after in values.to_numpy()]]
    return Gallery(caption, gallery(rows, caption).rows, notes + [[]] * (len(rows) - 1))


def _short(value: str | float) -> str:
    return value if isinstance(value, str) else f"{value:.3g}"


SECTIONS = Sections(section)
