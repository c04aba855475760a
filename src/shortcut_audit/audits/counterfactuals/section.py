"""Shows how the generators compare, and what their images look like."""

import re
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from shortcut_audit.audits.counterfactuals.audit import CounterfactualsAudit
from shortcut_audit.audits.counterfactuals.checks import Results
from shortcut_audit.audits.protocol import Context, Sections
from shortcut_audit.core.blocks import Block, Caution, Gallery, Heading, Section, Table, Text
from shortcut_audit.core.pictures import difference, gallery
from shortcut_audit.core.wording import PERCENT, count, estimate, one, quoted, where
from shortcut_audit.data.config.graph import Intervention
from shortcut_audit.data.config.shifts import Shift, target_of, title_of
from shortcut_audit.data.samples import examples_of, in_target
from shortcut_audit.generators.store import COUNTERFACTUAL, Store
from shortcut_audit.generators.validity import failure_reason_of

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
COMPARISON = (
    "Composition is the distance from the original after null edits, with pixels from 0 to 255. "
    "Other rows compare each attribute classifier's prediction with the value that the image "
    "should show. For a shift's own attribute, accuracy is the share taken for the target. The "
    "last column scores the classifier on real held-out images, with their own mix of values. F1 "
    "is computed for the last class."
)
DETAILS = (
    "Nearer to zero is better. Change is the distance from the original, and reversibility is that "
    "distance after an edit and its inverse. FID and KID compare the counterfactuals with training "
    "images that have the new values, and depend on the network; real held-out images show their "
    "floor. An unchanged image has a CLD of 0.295."
)
# For each pattern of a metric's name: what the table calls it, and how its numbers are written.
EFFECTIVENESS = {
    "mae": ("mean error", "#.3g"),
    "accuracy": ("accuracy", ".1%"),
    "f1": ("F1", ".3f"),
    "unchanged": ("prediction unchanged", ".1%"),
}
NAMES = EFFECTIVENESS | {
    "accuracy_null_edit": ("null edits taken for the target", ".1%"),
    "accuracy_real": ("real target images taken for the target", ".1%"),
    "amplification": ("gain in the attribute classifier's confidence", "+z.3f"),
    "truth_l1": ("Distance to the true counterfactual, pixels", ".2f"),
    "cld": ("Minimality (CLD)", ".3f"),
    "(fid|kid)": (r"\1", "z.3f"),
    "(fid|kid)_(.+)": (r"\1 in the features of \2", "z.3f"),
    "(.+?)_l1": (r"\1, pixels", ".2f"),
    "(.+?)_embedding_(.+)": (r"\1, features of \2", ".3f"),
    "(.+?)_(lpips.*)": (r"\1, \2", ".3f"),
}
# A faint change is multiplied by this, so that it shows.
FAINT_GAIN = 3
# A change of more grey levels than this is halved instead, so that none of it is clipped.
STRONG_CHANGE = 80


def section(audit: CounterfactualsAudit, context: Context, results: Results) -> Section:
    study, summary = audit.study, results.summary
    generators = [generator.name for generator in study.generators]
    findings, blocks = list[str](), list[Block]()
    if audit.settings.split != "test":
        blocks.append(Caution("These are validation images, for tuning. Do not report them."))
    blocks.append(_comparison_table(summary, generators, study.interventions))
    learned = [generator for generator in study.generators if generator.kind != "phantom"]
    if names := [generator.name for generator in learned if generator.fine_tuning]:
        blocks.append(Text(FINE_TUNED.format(quoted(names))))
    if names := [generator.name for generator in learned if generator.temperature == 1]:
        blocks.append(Text(WHOLE_RESIDUAL.format(quoted(names))))
    for intervention in study.interventions:
        rows = _rows_of(summary, intervention)
        stores = [store for store in results.stores if store.intervention == intervention.key]
        details = _lines(rows[~rows["metric"].isin([*EFFECTIVENESS, "accuracy_real"])], generators)
        blocks += [Heading(_title(intervention)), _examples(context, intervention, stores)]
        blocks.append(Table(DETAILS, ["Measure", *generators, "Real images"], details))
        if shift := intervention.shift:
            findings += (_shift_finding(shift, where(rows, generator=name)) for name in generators)
    if not all(intervention.shift for intervention in study.interventions):
        findings += _graph_findings(summary)
    return Section("counterfactuals", "Counterfactuals", findings, blocks, [METHOD])


def _title(intervention: Intervention) -> str:
    return title_of(intervention.shift) if intervention.shift else f"Another {intervention.node}"


def _rows_of(summary: pd.DataFrame, intervention: Intervention) -> pd.DataFrame:
    if intervention.shift:
        return where(summary, shift=intervention.key)
    return where(summary[summary["shift"].isna()], intervention=intervention.node)


def _shift_finding(shift: Shift, rows: pd.DataFrame) -> str:
    generator, node = rows.iloc[0][["generator", "intervention"]]
    generated, null, real = (
        estimate(one(rows, attribute=node, metric=metric), PERCENT)
        for metric in ("accuracy", "accuracy_null_edit", "accuracy_real")
    )
    text = (
        f"The attribute classifier takes {generated} of the images of the generator “{generator}” "
        f"for {target_of(shift)}, against {null} of the null edits and {real} of the real target."
    )
    for _, row in where(rows, metric="unchanged").iterrows():
        text += f" The prediction of {row['attribute']} is unchanged in {estimate(row, PERCENT)}."
    if failure_reason := failure_reason_of(rows):
        text += f" The counterfactuals should not be trusted: {failure_reason}."
    return text


def _graph_findings(summary: pd.DataFrame) -> Iterator[str]:
    def describe(rows: pd.DataFrame) -> str:
        return "; ".join(
            f"{row['attribute']} is off by {estimate(row, '#.3g')}"
            if row["metric"].endswith("mae")
            else f"{row['attribute']} is right in {estimate(row, '.1%')}"
            for _, row in rows.iterrows()
        )

    scores = summary[summary["shift"].isna() & summary["metric"].isin(["mae", "accuracy"])]
    intervened = scores[scores["attribute"] == scores["intervention"]]
    for name, rows in intervened.groupby("generator", sort=False):
        yield f"When “{name}” sets the attribute, {describe(rows)}."
    real = summary[summary["metric"].isin(["judge_mae", "judge_accuracy"])]
    yield f"On real images, according to the same attribute classifiers, {describe(real)}."


def _comparison_table(
    summary: pd.DataFrame, generators: list[str], interventions: list[Intervention]
) -> Table:
    learned = summary.dropna(subset="temperature").groupby("generator")["temperature"].first()
    temperatures = [f"{learned[name]:g}" if name in learned else "" for name in generators]
    composition = summary[summary["metric"].str.startswith("composition_")]
    cells = [["None", "Temperature", *temperatures, ""]]
    cells += (["", *line] for line in _lines(composition, generators))
    on_real = summary[summary["metric"].str.startswith("judge_")]
    on_real = on_real.assign(metric=on_real["metric"].str.removeprefix("judge_"))
    for intervention in interventions:
        rows = _rows_of(summary, intervention)
        generated = rows[rows["metric"].isin([*EFFECTIVENESS])]
        real = on_real.merge(generated[["attribute", "metric"]].drop_duplicates())
        if intervention.shift:
            target = where(rows, metric="accuracy_real").head(1)
            target = target.assign(metric="accuracy", generator=None)
            real = pd.concat([real[real["attribute"] != intervention.node], target])
        first, *others = _lines(pd.concat([generated, real]), generators)
        cells += [[_title(intervention), *first], *(["", *line] for line in others)]
    return Table(COMPARISON, ["Intervention", "Measure", *generators, "Real images"], cells)


def _lines(summary: pd.DataFrame, generators: list[str]) -> list[list[str]]:
    """Returns a line for each measure, with a cell for each generator and one for real images."""
    summary = summary.fillna({"generator": "", "attribute": "", "cycles": 0})
    summary = summary.sort_values("generator", key=lambda names: names == "", kind="stable")
    measures, lines = summary.groupby(["attribute", "metric", "cycles"], sort=False), []
    for (attribute, metric, cycles), rows in measures:
        label, style = _name_of(metric)
        label = f"{attribute}: {label}" if attribute else label[0].upper() + label[1:]
        label += f", {count(cycles, 'cycle')}" if cycles else ""
        cells = {row["generator"]: estimate(row, style) for _, row in rows.iterrows()}
        lines.append([label, *(cells.get(name, "") for name in [*generators, ""])])
    return lines


def _name_of(metric: str) -> tuple[str, str]:
    for pattern, (label, style) in NAMES.items():
        if match := re.fullmatch(pattern, metric):
            return re.sub(r"^[fk]id\b|\blpips", lambda m: m[0].upper(), match.expand(label)), style
    raise ValueError(f"the report has no name for {metric}")


def _examples(context: Context, intervention: Intervention, stores: list[Store]) -> Gallery:
    samples, table, node = context.samples, stores[0].table(), intervention.node
    shown = examples_of(samples.loc[table.index]).index
    originals, positions = context.images[shown], table.index.get_indexer(shown)
    generated = {store.generator: store.images(COUNTERFACTUAL)[positions] for store in stores}
    strongest = max(np.quantile(abs(g.astype(int) - originals), 0.99) for g in generated.values())
    gain = FAINT_GAIN if strongest < STRONG_CHANGE else 0.5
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
    values = table.loc[shown, [f"factual_{node}", f"counterfactual_{node}"]]
    values = values.map(lambda value: value if isinstance(value, str) else f"{value:.3g}")
    notes = [f"{before} \N{RIGHTWARDS ARROW} {after}" for before, after in values.to_numpy()]
    return replace(gallery(rows, caption), notes=[notes, *([] for _ in rows[1:])])


SECTIONS = Sections(section)
