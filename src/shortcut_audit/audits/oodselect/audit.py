"""When OODSelect runs, and which models it needs."""

from pathlib import Path

from shortcut_audit.audits.audit import NEEDS_A_SHIFT, Audit, Layout
from shortcut_audit.audits.oodselect.config import OODSelect
from shortcut_audit.models.config import Network

# These are the fields of `Selection`, which planning does not import.
SELECTION_TABLES = (
    "summary",
    "trials",
    "subsets",
    "accuracies",
    "permutations",
    "overlaps",
    "class_shares",
)


class OODSelectAudit(Audit[OODSelect]):
    """OODSelect, the search for target samples on which better models do worse."""

    config = OODSelect
    title = "OODSelect"
    credit = "OODSelect is by Salaudeen, Zhang, Alhamoud, Beery and Ghassemi (NeurIPS 2025)."

    @property
    def missing_requirement(self) -> str | None:
        return None if self.study.shifts else NEEDS_A_SHIFT

    def validate(self) -> None:
        zoo, is_text = self.settings.zoo, self.study.dataset.is_text
        if is_text and (zoo.networks or not zoo.encoders):
            raise ValueError(
                "a zoo for texts has `encoders` and no `networks`, as in "
                "`oodselect: {zoo: {encoders: [distilbert/distilbert-base-uncased]}}`."
            )
        if zoo.encoders and not is_text:
            raise ValueError("the zoo's `encoders` read texts. For images, name its `networks`.")
        if is_text and self.settings.describe.ranker:
            raise ValueError("the models of oodselect.describe need images, and this is text.")

    @property
    def networks(self) -> list[Network]:
        return [*self.settings.zoo.networks]

    @property
    def hub_models(self) -> list[str]:
        encoders = [encoder.model for encoder in self.settings.zoo.encoders]
        return [*encoders, *self.settings.describe.models]

    @property
    def extras(self) -> list[str]:
        needs = {"text": self.settings.zoo.encoders, "describe": self.settings.describe.models}
        return [extra for extra, needed in needs.items() if needed]

    @property
    def files(self) -> dict[Path, str]:
        return dict.fromkeys(self.settings.subsets, "oodselect.subsets")

    @property
    def scored_models(self) -> list[str]:
        """The models that are scored on the subsets. None is trained for that alone."""
        are_trained = self.settings.subsets or "stress" in self.study.planned_audits
        return [m.name for m in self.study.runnable if are_trained or m in self.study.external]

    @property
    def layout(self) -> Layout:
        tables = [*SELECTION_TABLES, "enrichment"]
        if self.settings.describe.ranker:
            tables.append("differences")
        if self.scored_models and not self.study.dataset.is_text:
            tables.append("model_scores")
        return {
            "summary": "oodselect/summary.parquet",
            "shifts": {
                shift.key: {name: f"oodselect/{shift.key}/{name}.parquet" for name in tables}
                for shift in self.study.shifts
            },
        }


AUDIT = OODSelectAudit
