"""Shows each subject's explanations beside their originals, with their mean change and scores."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
from matplotlib.axes import Axes

from shortcut_audit.audits.explanations.audit import ExplanationsAudit, SamplerRun
from shortcut_audit.audits.explanations.results import Results, SubjectResults
from shortcut_audit.audits.protocol import Context, Sections
from shortcut_audit.core.blocks import Block, Gallery, Heading, Plot, Section, Table, Text
from shortcut_audit.core.pictures import COLOURS, difference, gallery, grid, panels, plot
from shortcut_audit.core.seeds import seed_for
from shortcut_audit.core.wording import PERCENT, estimate, number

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
# A table of more targets would no longer fit on one screen.
MOST_TARGETS_IN_TABLE = 20
# This many maps fit side by side on the page.
MOST_TARGETS_IN_PLOT = 10
# This many examples fit side by side, with their notes below them.
EXAMPLES_SHOWN = 8
# Differences are faint, so the gallery enlarges them by this factor.
GAIN = 2
# There is a shape for each combination of a run's three switches.
SHAPES = "os^DvP*X"
METHOD_COLOURS = dict(zip(("guided", "untrained", "unguided"), COLOURS, strict=False))


def section(audit: ExplanationsAudit, context: Context, results: Results) -> Section:
    subjects = [SubjectResults(results, audit.plan, key) for key in audit.plan.subjects]
    blocks: list[Block] = [_ta_against_ota(subjects)]
    for subject in subjects:
        blocks.append(Heading(f"Explanations of “{subject.name}”"))
        if not subject.rows(results.map_keys, subject.main_run).empty:
            blocks += [_examples(subject), _mean_change(subject)]
            blocks += [_runs(subject), *_targets(subject)]
        blocks.append(Text(_baselines(subject)))
    findings = context.reasons("explanations")
    return Section("explanations", "Explanations", findings, blocks, [METHOD])


def _examples(subject: SubjectResults) -> Gallery:
    results, run = subject.results, subject.main_run
    candidates = subject.rows(results.explanations, run).reset_index(drop=True)
    candidates = candidates[~candidates["already_target"] & (candidates["draw"] == 0)]
    candidates = candidates.loc[candidates["case"].map(seed_for).sort_values().index]
    # The targets take turns, so that a rare one is shown too.
    turns = candidates.groupby("target").cumcount().sort_values(kind="stable")
    shown = candidates.loc[turns.index[:EXAMPLES_SHOWN]].sort_values("target")
    before = results.originals[results.cases.loc[shown.index, "image"]]
    after, control = (results.generated[r.key][shown.index] for r in (run, subject.untrained))
    rows = {
        "Original": before,
        "Explanation": after,
        "Difference": difference(after, before, GAIN),
        "Untrained model": control,
    }
    scores = [
        f"model {number(confidence, PERCENT)}, oracles {number(ota, PERCENT)}"
        for confidence, ota in zip(shown["target_confidence"], shown["ota"], strict=True)
    ]
    notes = [list(shown["source"]), [f"to {target}" for target in shown["target"]], scores, []]
    caption = (
        f"The cases are drawn at random. Differences are enlarged {GAIN} times, and grey is no "
        "change. Below each difference are the model's probability for the target, and the share "
        "of oracles that predict the target."
    )
    return replace(gallery(rows.items(), caption), notes=notes)


def _mean_change(subject: SubjectResults) -> Plot:
    all_keys = subject.rows(subject.results.map_keys, subject.main_run)
    keys = all_keys.sort_values("target").head(MOST_TARGETS_IN_PLOT)
    maps = subject.results.maps[keys.index]
    figure, (upper, lower) = grid(2, len(keys), min(3.6, 0.5 + 17 / len(keys)))
    peak, swing = (max(np.abs(maps[:, kind]).max(), 1e-6) for kind in (0, 1))
    for above, below, (amount, signed), target in zip(
        upper, lower, maps, keys["target"], strict=True
    ):
        above.imshow(amount, cmap="magma", vmin=0, vmax=peak)
        below.imshow(signed, cmap="PuOr_r", vmin=-swing, vmax=swing)
        above.set_title(f"to {target}", size="medium")
        for axes in (above, below):
            axes.set_axis_off()
    caption = (
        f"The mean change over all explanations. Above: its size, up to {peak * 127.5:.0f} grey "
        "levels. Below: orange is brighter and purple darker. A spot that stays in one place, away "
        "from the anatomy, points to a shortcut."
    )
    if len(all_keys) > len(keys):
        caption += f" The first {MOST_TARGETS_IN_PLOT} targets are shown."
    return plot(figure, caption)


def _ta_against_ota(subjects: Sequence[SubjectResults]) -> Plot:
    """Draws a panel for each subject. They have the same runs, so one legend serves all."""
    columns = min(len(subjects), 3)
    if len(subjects) == 1:
        figure, places = panels(1, 3.4)
    else:
        height = math.ceil(len(subjects) / columns)
        figure, rows = grid(height, columns, 0.7 + 2.7 * height)
        places = [axes for row in rows for axes in row]
    for axes, subject in zip(places, subjects, strict=False):
        _scatter(axes, subject)
    for axes in places[len(subjects) :]:
        axes.set_axis_off()
    figure.set_figheight(max(figure.get_figheight(), 0.4 + 0.2 * len(subjects[0].runs)))
    figure.legend(*places[0].get_legend_handles_labels(), loc="outside right center")
    caption = (
        "Each point is a run. Meaningful explanations lie at the upper right, and adversarial ones "
        "at the lower right. A control's height is the OTA that is reached without the trained "
        "model."
    )
    return plot(figure, caption)


def _scatter(axes: Axes, subject: SubjectResults) -> None:
    for run in subject.runs:
        x, y = (subject.estimates(run).loc[metric] for metric in ("ta", "ota"))
        colour = METHOD_COLOURS[run.method]
        unguided = -2 if run.switches.masked else -1
        shape = SHAPES[subject.plan.switches.index(run.switches) if run.subject else unguided]
        axes.plot([x["low"], x["high"]], [y["value"]] * 2, color=colour, lw=0.8)
        axes.plot([x["value"]] * 2, [y["low"], y["high"]], color=colour, lw=0.8)
        axes.plot(x["value"], y["value"], shape, color=colour, ms=5, label=_label(run))
    axes.plot([0, 1], [0, 1], ":", color="grey", lw=0.8)
    axes.set(xlim=(-0.04, 1.04), ylim=(-0.04, 1.04), aspect=1, title=subject.name)
    axes.set(xlabel="TA: the model predicts the target", ylabel="OTA: oracles predict it")


def _label(run: SamplerRun) -> str:
    words = [run.method.capitalize()]
    if run.subject:
        words.append("cone" if run.switches.cone else "no cone")
        if not run.switches.x0_prediction:
            words.append("no x0")
    return ", ".join([*words, "masked"] if run.switches.masked else words)


def _runs(subject: SubjectResults) -> Table:
    estimates = subject.estimates(subject.main_run)
    metrics = [
        metric for metric in COLUMNS if metric in estimates.index and estimates.at[metric, "n"]
    ]
    rows = [
        [_label(run), *(estimate(subject.estimates(run).loc[m], COLUMNS[m][1]) for m in metrics)]
        for run in subject.runs
    ]
    floor = estimate(subject.estimates(None).loc["kid_oracles"], ".2g")
    caption = (
        f"Each run has the same {estimates.at['ta', 'n']:,} cases and the same noise. L1 sums over "
        "the pixels, which range from \N{MINUS SIGN}1 to 1. "
        "KID is the distance from real images of the target classes in the oracles' features. "
        f"Exaggerated explanations raise it too. The KID of other real images is {floor}."
    )
    if "anatomy_share" in metrics:
        caption += f" The anatomy covers {estimates.at['anatomy_area', 'value']:.0%} of the image."
    return Table(caption, ["Run", *(COLUMNS[metric][0] for metric in metrics)], rows)


def _targets(subject: SubjectResults) -> Iterator[Table]:
    for level, heading in {"pairs": "Pairs", "target": "Target"}.items():
        groups = subject.estimates(subject.main_run, level).groupby(level)
        if 1 < len(groups) <= MOST_TARGETS_IN_TABLE:
            rows = [
                [name, *(estimate(group.loc[metric], COLUMNS[metric][1]) for metric in BY_TARGET)]
                for name, group in groups
            ]
            header = [heading, *(COLUMNS[metric][0] for metric in BY_TARGET)]
            yield Table(f"The first run, by its {heading.lower()}.", header, rows)


def _baselines(subject: SubjectResults) -> str:
    overall, oracles = subject.estimates(None), subject.estimates(None, "oracle")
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
