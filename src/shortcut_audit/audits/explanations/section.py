"""Puts each subject's verdict, pictures and tables together."""

from collections.abc import Iterator

from shortcut_audit.audits.explanations.audit import ExplanationsAudit
from shortcut_audit.audits.explanations.report.figures import examples, mean_change, ta_against_ota
from shortcut_audit.audits.explanations.results import Results, View, label_of
from shortcut_audit.audits.protocol import Context, Sections
from shortcut_audit.core.blocks import Block, Heading, Section, Table, Text
from shortcut_audit.core.wording import PERCENT, estimate

METHOD = (
    "An explanation shows what would have to change in an image for the model to predict another "
    "class. The image is partly noised, and a diffusion model restores it while the model pushes "
    "towards the target. Noise can change a decision too, so the result is classified by oracles: "
    "networks that took no part in generating it. TA is the share of explanations for which the "
    "model predicts the target, OA the share for which it still predicts the original class, and "
    "OTA the share for which oracles predict the target. The cone bends the model's gradient "
    "towards the gradient of a robust guide, which adds the guide's knowledge. The run with an "
    "untrained model shows how much is added. The unguided run shows what noising and restoring do "
    "alone."
)
COLUMNS = {
    "ta": ("TA", PERCENT),
    "oa": ("OA", PERCENT),
    "ota": ("OTA", PERCENT),
    "l1": ("Change, L1", ",.0f"),
    "diversity": ("Between draws, L1", ",.0f"),
    "kid_oracles": ("Unlike real, KID", ".2g"),
    "marker_share": ("On the marker", ".1%"),
    "anatomy_share": ("On the anatomy", PERCENT),
}
BY_TARGET = ("ta", "ota", "l1")
MOST_TARGETS_IN_TABLE = 20


def section(audit: ExplanationsAudit, context: Context, results: Results) -> Section:
    views = results.views(audit.plan)
    blocks: list[Block] = [ta_against_ota(views)]
    for view in views:
        blocks.append(Heading(f"Explanations of “{view.name}”"))
        if not view.rows("maps", view.runs[0]).empty:
            blocks += [examples(view), mean_change(view), _runs(view), *_targets(view)]
        blocks.append(Text(_baselines(view)))
    return Section(
        "explanations", "Explanations", context.reasons("explanations"), blocks, [METHOD]
    )


def _runs(view: View) -> Table:
    estimates = view.estimates(view.runs[0])
    metrics = [
        metric for metric in COLUMNS if metric in estimates.index and estimates.at[metric, "n"]
    ]
    rows = [
        [label_of(run), *(estimate(view.estimates(run).loc[m], COLUMNS[m][1]) for m in metrics)]
        for run in view.runs
    ]
    caption = (
        f"Each run has the same {estimates.at['ta', 'n']:,} cases and the same noise. L1 sums over "
        "the pixels, which range from \N{MINUS SIGN}1 to 1."
    )
    floor = estimate(view.estimates(None).loc["kid_oracles"], ".2g")
    caption += (
        " KID is the distance from real images of the target classes in the oracles' features. "
        f"Exaggerated explanations raise it too. The KID of other real images is {floor}."
    )
    if "anatomy_share" in metrics:
        caption += f" The anatomy covers {estimates.at['anatomy_area', 'value']:.0%} of the image."
    return Table(caption, ["Run", *(COLUMNS[metric][0] for metric in metrics)], rows)


def _targets(view: View) -> Iterator[Table]:
    for level, heading in {"pairs": "Pairs", "target": "Target"}.items():
        groups = view.estimates(view.runs[0], level).groupby(level)
        if 1 < len(groups) <= MOST_TARGETS_IN_TABLE:
            rows = [
                [name, *(estimate(group.loc[metric], COLUMNS[metric][1]) for metric in BY_TARGET)]
                for name, group in groups
            ]
            header = [heading, *(COLUMNS[metric][0] for metric in BY_TARGET)]
            yield Table(f"The first run, by its {heading.lower()}.", header, rows)


def _baselines(view: View) -> str:
    overall, oracles = view.estimates(None), view.estimates(None, "oracle")
    accuracies = ", ".join(f"{o['oracle']} {estimate(o, PERCENT)}" for _, o in oracles.iterrows())
    return (
        "The model already predicts the target for "
        f"{estimate(overall.loc['already_target'], PERCENT)} of the cases, which are left out. The "
        "nearest real image of the target class lies at an L1 of "
        f"{estimate(overall.loc['nearest_real_l1'], ',.0f')}. The oracles' accuracy on the "
        f"original images: {accuracies}. They recognise "
        f"{estimate(overall.loc['oracle_recall'], PERCENT)} of real images of the target classes."
    )


SECTIONS = Sections(section)
