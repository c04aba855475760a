"""Decides whether a model can be repaired, and on which images."""

from pathlib import Path

from shortcut_audit.audits.audit import Audit, Layout
from shortcut_audit.audits.repair.config import Repair
from shortcut_audit.audits.repaired import repaired_name
from shortcut_audit.core.errors import listing, suggestion
from shortcut_audit.core.predictions import custom_name
from shortcut_audit.data.discovered import is_candidate
from shortcut_audit.edits.config import Marker
from shortcut_audit.models.config import Model
from shortcut_audit.models.external.config import FORM_NAMES, ExternalModel

WITHOUT_WEIGHTS = (
    "changes weights, and {} is {}. What it follows cannot be removed from outside. You can still "
    "choose a threshold for each site, and test that with `compare`, or give the model in torch."
)


class RepairAudit(Audit[Repair]):
    """Frees a model from a shortcut, and audits the result as `<model>-repaired`."""

    config = Repair
    credit = (
        "The repairs follow Kirichenko, Izmailov and Wilson (ICLR 2023), Belrose et al. (NeurIPS "
        "2023), and Sagawa, Koh, Hashimoto and Liang (ICLR 2020)."
    )

    @property
    def is_asked_for(self) -> bool:
        return bool(self.study.repair)

    @property
    def brings(self) -> tuple[str, ...]:
        return ("review", "discovery") if self.uses_discovery else ("review",)

    @property
    def missing_requirement(self) -> str | None:
        lacking = "needs the key `repair`, as in `repair: {model: ours, attributes: [site]}`."
        return super().missing_requirement or (None if self.study.repair else lacking)

    @property
    def skip_reason(self) -> str | None:
        if self.missing_requirement:
            return self.missing_requirement
        if self.study.dataset.tasks:
            return "works on one label, and the study has several tasks. Repair one at a time."
        if isinstance(model := self.model, ExternalModel) and model.form in ("table", "onnx"):
            return WITHOUT_WEIGHTS.format(model.name, FORM_NAMES[model.form])
        return None

    def validate(self) -> None:
        if not self.study.repair:
            return
        settings, names = self.settings, [model.name for model in self.study.models]
        if not self.study.repaired:
            hint = suggestion(settings.model, names) if settings.model else ""
            raise ValueError(f"give one of the models {listing(names)} as repair.model.{hint}")
        if (name := repaired_name(self.model.name)).casefold() in map(str.casefold, names):
            raise ValueError(
                f"the repaired model is called {name!r}: rename the one that you list."
            )
        known = [*(marker.name for marker in self.study.shortcut.markers), *self.study.edits]
        if unknown := [name for name in settings.markers if name not in known]:
            raise ValueError(f"repair.markers has {unknown[0]!r}. The study has {listing(known)}.")
        self.require_possible()
        has_transform = isinstance(self.model, ExternalModel) and self.model.input.transform
        if has_transform and settings.fine_tunes:
            raise ValueError(
                "a model behind a `transform` cannot be fine-tuned here. Declare its preprocessing "
                "with the other keys of `input`, or leave fine-tuning out of repair.methods."
            )

    @property
    def model(self) -> Model | ExternalModel:
        (model,) = self.study.repaired.values()
        return model

    @property
    def markers(self) -> list[Marker]:
        return [m for m in self.study.shortcut.markers if m.name in self.settings.markers]

    @property
    def edits(self) -> dict[str, str]:
        edits = self.study.edits.items()
        return {custom_name(name): edit for name, edit in edits if name in self.settings.markers}

    @property
    def uses_discovery(self) -> bool:
        named = self.settings.attributes
        return any(map(is_candidate, named)) or not (named or self.settings.markers)

    @property
    def may_use_counterfactuals(self) -> bool:
        """A repair uses them only on request, because the review can then no longer do so."""
        return bool(self.settings.attributes) and "augment" in (self.settings.methods or [])

    @property
    def divides_the_test_split(self) -> bool:
        """Candidates and counterfactuals exist only for test images."""
        is_needed = self.uses_discovery or self.may_use_counterfactuals
        return self.study.dataset.split.all_test or is_needed

    @property
    def layout(self) -> Layout:
        return {
            Path(file).stem: f"repair/{model.name}/{file}"
            for model in self.study.repaired.values()
            for file in ("recipe.json", "summary.parquet", "trials.parquet")
        }


AUDIT = RepairAudit
