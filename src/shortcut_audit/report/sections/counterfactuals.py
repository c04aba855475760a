"""Whether the generated images look like the target."""

from itertools import product

import pandas as pd

from shortcut_audit.audits.counterfactuals import doubt_about
from shortcut_audit.data.samples import examples_of
from shortcut_audit.data.tasks import tested_domains
from shortcut_audit.generators.store import Store
from shortcut_audit.report.blocks import Block, Gallery, Heading, Section, Table, Text
from shortcut_audit.report.context import Context
from shortcut_audit.report.pictures import difference, gallery
from shortcut_audit.report.wording import (
    PERCENT,
    estimate,
    one,
    source_of,
    target_of,
    title_of,
    where,
)
from shortcut_audit.study.shifts import Shift

GAIN = 3
SHARES = {
    "accuracy": "Counterfactuals",
    "accuracy_null_edit": "Null edits",
    "accuracy_real": "Real target",
}
METHOD = (
    "A generator redraws each source test image with one attribute changed. A null edit takes the "
    "same way through the generator and changes nothing. A judge, trained on real images alone, "
    "then says which domain each image is from. Passing the judge does not show that the image "
    "is realistic, or that its label was kept."
)


def counterfactuals_section(
    context: Context, summary: pd.DataFrame, stores: list[Store]
) -> Section:
    """`stores` has one for each shift and, within it, each generator."""
    shifts, generators = context.study.shifts, [g.name for g in context.study.generators]
    store_of = dict(zip(product((s.key for s in shifts), generators), stores, strict=True))
    findings, blocks = [], list[Block]([Text(METHOD)])
    for shift in shifts:
        rows = {name: where(summary, shift=shift.key, generator=name) for name in generators}
        findings += [_finding(shift, name, scores) for name, scores in rows.items()]
        examples = _examples(context, shift, {g: store_of[shift.key, g] for g in generators})
        blocks += [Heading(title_of(shift)), examples, _table(rows)]
    return Section("counterfactuals", "Counterfactuals", findings, blocks)


def _finding(shift: Shift, generator: str, rows: pd.DataFrame) -> str:
    made, null, real = (estimate(one(rows, metric=metric), PERCENT) for metric in SHARES)
    doubt = doubt_about(rows)
    return (
        f"The judge takes {made} of the counterfactuals from {generator} for {target_of(shift)}, "
        f"against {null} of the null edits and {real} of the real images."
    ) + (f" They should not be trusted: {doubt}." if doubt else "")


def _table(rows: dict[str, pd.DataFrame]) -> Table:
    cells = [
        [
            generator,
            *(estimate(one(scores, metric=metric), PERCENT) for metric in SHARES),
            estimate(one(scores, metric="change_l1"), ".1f"),
        ]
        for generator, scores in rows.items()
    ]
    return Table(
        "The share that the judge takes for the target, and the mean change of a pixel (0 to 255).",
        ["Generator", *SHARES.values(), "Pixel change"],
        cells,
    )


def _examples(context: Context, shift: Shift, stores: dict[str, Store]) -> Gallery:
    source, target = (examples_of(part).index for part in tested_domains(context.samples, shift))
    originals = context.images[source]
    rows = [(source_of(shift), originals)]
    for generator, store in stores.items():
        made = store.images("counterfactual")[store.rows().searchsorted(source)]
        rows += [(generator, made), (f"{generator}: change", difference(made, originals, GAIN))]
    rows.append((f"real {target_of(shift)}", context.images[target]))
    return gallery(
        rows,
        f"Random source images, their counterfactuals, and the change, amplified {GAIN} times. "
        "The last row shows other, real cases from the target.",
    )
