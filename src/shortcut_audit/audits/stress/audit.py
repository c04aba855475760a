"""Decides when the stress test runs."""

from shortcut_audit.audits.audit import (
    NEEDS_A_GENERATOR,
    NEEDS_A_NETWORK,
    NEEDS_A_SHIFT,
    Audit,
    Layout,
    store_of,
)
from shortcut_audit.audits.stress.config import Stress
from shortcut_audit.data.config.graph import LABEL, descendants


class StressAudit(Audit[Stress]):
    """Forecasts of each shift."""

    config = Stress
    judges_models = True
    title = "the stress test"
    credit = (
        "The stress test follows Stammel, De Sousa Ribeiro, Mehta, Roschewitz and Glocker "
        "(arXiv:2605.10894)."
    )
    # A forecast is never shown without the check of its images, or the target's own scores.
    brings = ("counterfactuals", "new_site")

    @property
    def missing_requirement(self) -> str | None:
        return super().missing_requirement or (None if self.study.shifts else NEEDS_A_SHIFT)

    @property
    def model_skip_reason(self) -> str | None:
        if not self.study.runnable:
            return NEEDS_A_NETWORK
        return None if self.study.generators else NEEDS_A_GENERATOR

    def require_possible(self) -> None:
        super().require_possible()
        study, nodes = self.study, self.study.nodes
        affected = {
            name for shift in study.shifts for name in descendants(nodes, study.node_of(shift))
        }
        if any((nodes[name].attribute or name) == LABEL for name in affected):
            raise ValueError(
                "a stress test needs counterfactuals that keep their label, but in the graph a "
                "shift causes the label. Remove that parent, or leave `stress` out of `audits`."
            )
        if study.counterfactuals.split != "test":
            raise ValueError(
                "a stress test needs counterfactuals of the test split. While you tune on "
                "another split, set `audits: [counterfactuals]`."
            )

    @property
    def layout(self) -> Layout:
        shifts = [shift.key for shift in self.study.shifts]
        by_shift = ("checks", "artefacts", "prevalence", "flips", "realism", "components")
        return {
            **{name: f"stress/{name}.parquet" for name in ("summary", "agreement")},
            **{name: [f"stress/{key}/{name}.parquet" for key in shifts] for name in by_shift},
            "stores": [store_of(key, own.name) for key in shifts for own in self.study.generators],
        }


AUDIT = StressAudit
