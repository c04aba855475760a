"""Decides when the marker benchmark runs, and which models it trains."""

from collections.abc import Iterable
from typing import Any, NamedTuple

from shortcut_audit.audits.audit import Audit, Layout
from shortcut_audit.audits.shortcut.config import Shortcut
from shortcut_audit.core.errors import listing
from shortcut_audit.edits.config import CONTROL, Marker, Rates


class Run(NamedTuple):
    """A model under one marker. A run without a seed stands for the mean over the model's seeds."""

    model: str
    seed: int | None
    marker: str
    rates: Rates
    epoch: int | None = None

    @property
    def variant(self) -> str:
        return self.rates.variant(self.marker)

    @property
    def columns(self) -> dict[str, Any]:
        return self._asdict() | self.rates._asdict() | {"mode": self.rates.mode}


def for_runs(pattern: str, runs: Iterable[Run]) -> list[str]:
    """Returns a rule's output for each of the runs."""
    return [pattern.format(model=run.model, seed=run.seed, variant=run.variant) for run in runs]


class ShortcutAudit(Audit[Shortcut]):
    """Marker injection."""

    config = Shortcut
    uses_markers = True
    title = "the marker benchmark"
    credit = "Marker injection and RWR-Gap follow the repository moodo37/RWR-Gap."

    @property
    def model_skip_reason(self) -> str | None:
        reason = "trains models with a marker, and the study has only external ones."
        return None if self.study.trained else reason

    def validate(self) -> None:
        names = [model.name for model in self.study.trained]
        for pair in self.settings.compare or []:
            if len(set(pair) & set(names)) < 2:
                raise ValueError(
                    f"shortcut.compare has {listing(pair)}, and needs two of {listing(names)}."
                )

    @property
    def compared(self) -> list[tuple[str, str]]:
        """By default, each further model is compared with the first."""
        names, pairs = [model.name for model in self.study.trained], self.settings.compare
        return [(other, names[0]) for other in names[1:]] if pairs is None else pairs

    @property
    def runs(self) -> list[Run]:
        return [
            Run(model.name, seed, marker.name, rates)
            for model in self.study.trained
            for seed in model.seeds
            for marker in self.settings.markers
            for rates in self.settings.rates
        ]

    @property
    def shown_runs(self) -> list[Run]:
        """The report shows each model's first seed, unmarked and under the strongest cue."""
        seeds = {model.name: model.seeds[0] for model in self.study.trained}
        rates = CONTROL, self.settings.strongest
        return [run for run in self.runs if run.seed == seeds[run.model] and run.rates in rates]

    def markers_of(self, run: Run) -> list[Marker]:
        """The control is tested under every marker."""
        markers = self.settings.markers
        return [marker for marker in markers if run.rates == CONTROL or marker.name == run.marker]

    @property
    def layout(self) -> Layout:
        return {
            **{name: f"shortcut/{name}.parquet" for name in ("summary", "epochs", "comparisons")},
            "examples": "shortcut/examples.npy",
            "panels": "shortcut/triplets/panels.parquet",
            "panel_images": "shortcut/triplets/panels.npy",
        }


AUDIT = ShortcutAudit
