"""When explanations are generated, and for which models."""

from shortcut_audit.audits.audit import NEEDS_A_NETWORK, Audit, Layout
from shortcut_audit.audits.explanations.config import Explanations
from shortcut_audit.audits.explanations.runs import ClassifierKey, Plan
from shortcut_audit.edits.config import Marker, Rates
from shortcut_audit.models.config import Network


class ExplanationsAudit(Audit[Explanations]):
    """Diffusion explanations, which show what would change a model's decision."""

    config = Explanations
    uses_markers = True
    title = "explanations"
    credit = (
        "Explanations follow Augustin, Boreiko, Croce and Hein (NeurIPS 2022), and their "
        "evaluation Vaeth et al. (arXiv:2308.06100)."
    )
    # The audit trains four more networks.

    @property
    def model_skip_reason(self) -> str | None:
        if not self.study.runnable:
            return NEEDS_A_NETWORK
        reason = "needs a gradient, which neither ONNX nor a `transform` gives."
        return None if self.subjects else reason

    def validate(self) -> None:
        if not (getattr(self.study, self.name) or self.is_asked_for):
            return
        models, size = self.study.models, self.study.dataset.image_size
        self.settings.require_known(models, self.study.shortcut)
        resized = [m.name for m in models if m.name in self.subjects and m.size_in(size) != size]
        if resized and any(self.settings.inject_p):
            raise ValueError(
                f"a marker is drawn anew at the size of {resized[0]}, where an explanation "
                "cannot remove it. With explanations.inject_p, give the subjects the study's size."
            )

    @property
    def networks(self) -> list[Network]:
        return [self.settings.guide, *self.settings.trained_oracles]

    @property
    def hub_models(self) -> list[str]:
        return list(filter(None, [self.settings.diffusion.pretrained]))

    @property
    def extras(self) -> list[str]:
        return ["diffusers"] if self.hub_models else []

    @property
    def subjects(self) -> list[str]:
        return self.settings.subjects_among(self.study.models)

    @property
    def marker(self) -> Marker | None:
        return self.settings.planted(self.study.shortcut)

    @property
    def plan(self) -> Plan:
        settings = self.settings
        subjects = [
            ClassifierKey(name, rate) for name in self.subjects for rate in settings.inject_p
        ]
        return Plan(subjects, list(map(ClassifierKey, settings.oracle_names)), settings.cells)

    def variant_of(self, key: ClassifierKey) -> str:
        """Names the training variant in the marker benchmark that `key` refers to."""
        rate = self.settings.inject_p[0] if key.untrained else key.inject_p
        return Rates(rate, 0).variant(self.marker.name if self.marker else None)

    @property
    def layout(self) -> Layout:
        tables = ("summary", "explanations", "cases", "maps")
        return {
            "tables": {name: f"explanations/{name}.parquet" for name in tables},
            **{name: f"explanations/{name}.npy" for name in ("originals", "maps")},
            "generated": {
                run.key: f"explanations/generated/{run.key}.npy" for run in self.plan.runs
            },
        }


AUDIT = ExplanationsAudit
