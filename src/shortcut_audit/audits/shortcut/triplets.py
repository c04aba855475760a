"""Chooses the images whose heat maps the report shows: some at random, beside the most extreme."""

from collections.abc import Iterator, Sequence

import pandas as pd

from shortcut_audit.audits.shortcut.audit import Run
from shortcut_audit.data.samples import examples_of

# This many random images and as many extreme ones fill a row of the page.
IMAGES_PER_PICK = 4


def triplet_panels(
    scored: dict[Run, pd.DataFrame], pairs: Sequence[tuple[str, str]], marked_label: int
) -> pd.DataFrame:
    """Returns a row for each panel.

    `scored` lists each model's runs from the control to the strongest cue. Its tables are the test
    samples with their energies, `p_clean` and `p_marked`.
    """
    strongest = {(run.marker, run.model): run for run in scored}
    control = {(run.marker, run.model): run for run in reversed(scored)}
    triplets = []
    for (marker, model), run in strongest.items():
        triplets.append(("sets", _three_sets(run, scored[run], marked_label)))
        if run != control[marker, model]:
            triplets.append(("rates", _two_runs(run, control[marker, model], scored, marked_label)))
        for reference in (reference for compared, reference in pairs if compared == model):
            other = strongest[marker, reference]
            triplets.append(("models", _two_runs(run, other, scored, marked_label)))
    strips = [
        strip.assign(triplet=number, kind=kind)
        for number, (kind, triplet) in enumerate(triplets)
        for strip in triplet
    ]
    return pd.concat(strips, ignore_index=True)


def _three_sets(run: Run, table: pd.DataFrame, marked_label: int) -> Iterator[pd.DataFrame]:
    """The extreme images are those whose probability the marker moves most."""
    moved, positive = (table["p_marked"] - table["p_clean"]).abs(), table["label"] == marked_label
    positives, negatives = _picked(table[positive], moved), _picked(table[~positive], moved)
    yield _strip("easy", run, table, positives, marked=True)
    yield _strip("robust", run, table, positives, marked=False)
    yield _strip("conflict", run, table, negatives, marked=True)


def _two_runs(
    first: Run, second: Run, scored: dict[Run, pd.DataFrame], marked_label: int
) -> Iterator[pd.DataFrame]:
    """Picks extreme images by the published ranking.

    An image ranks high if the first run looks at the marker and the second at the body.
    """
    first_table, second_table = scored[first], scored[second]
    body = second_table["anatomy_energy"].fillna(second_table["centre_box_energy"])
    extremity = first_table["marker_energy"] + body - second_table["marker_energy"]
    picks = _picked(first_table[first_table["label"] == marked_label], extremity)
    yield _strip("input", first, first_table, picks, marked=True)
    yield _strip("first", first, first_table, picks, marked=True)
    yield _strip("second", second, second_table, picks, marked=True)


def _picked(table: pd.DataFrame, extremity: pd.Series) -> pd.Series:
    random = examples_of(table, IMAGES_PER_PICK).index
    extreme = extremity[table.index.difference(random)].sort_values(ascending=False, kind="stable")
    picks = dict.fromkeys(random, "random")
    picks |= dict.fromkeys(extreme.index[:IMAGES_PER_PICK], "extreme")
    return pd.Series(picks, dtype="str")


def _strip(
    name: str, run: Run, table: pd.DataFrame, picks: pd.Series, marked: bool
) -> pd.DataFrame:
    rows = table.loc[picks.index]
    return rows[["sample_id"]].assign(
        **{key: run.columns[key] for key in ("model", "seed", "marker", "inject_p", "other_p")},
        strip=name,
        pick=picks,
        marked=marked,
        probability=rows["p_marked" if marked else "p_clean"],
        marker_energy=rows["marker_energy" if marked else "marker_energy_control"],
    )
