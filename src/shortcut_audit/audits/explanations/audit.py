"""Plans the explanations: the subjects, the sampler's runs, and the networks that classify them."""

from itertools import chain, product, starmap
from typing import Literal, NamedTuple

from shortcut_audit.audits.audit import NEEDS_A_NETWORK, Audit, Layout
from shortcut_audit.audits.explanations.config import Explanations, Switches
from shortcut_audit.edits.config import Marker, Rates
from shortcut_audit.models.config import Network

Method = Literal["guided", "untrained", "unguided"]


class ClassifierKey(NamedTuple):
    """Identifies a classifier. An untrained classifier has the architecture of `model`."""

    model: str
    inject_p: float = 0
    untrained: bool = False

    @property
    def control(self) -> "ClassifierKey":
        return ClassifierKey(self.model, untrained=True)

    @property
    def key(self) -> str:
        return f"{self.model}.{'untrained' if self.untrained else f'p{self.inject_p:g}'}"


class SamplerRun(NamedTuple):
    """One run of the sampler. A run without a subject is unguided."""

    subject: ClassifierKey | None
    switches: Switches

    @property
    def method(self) -> Method:
        if not self.subject:
            return "unguided"
        return "untrained" if self.subject.untrained else "guided"

    @property
    def key(self) -> str:
        words = ["unguided"]
        if self.subject:
            cone, x0 = ("" if switch else "no-" for switch in self.switches[:2])
            words = [self.subject.key, f"{cone}cone", f"{x0}x0"]
        return ".".join([*words, "masked"] if self.switches.masked else words)


class Plan(NamedTuple):
    subjects: list[ClassifierKey]
    oracles: list[ClassifierKey]
    switches: list[Switches]

    def runs_of(self, subject: ClassifierKey) -> list[SamplerRun]:
        """Lists the runs that the subject guides, and then their controls."""
        runs = starmap(SamplerRun, product((subject, subject.control), self.switches))
        unguided = [SamplerRun(None, Switches(False, False, s.masked)) for s in self.switches]
        return list(dict.fromkeys([*runs, *unguided]))

    def oracles_of(self, subject: ClassifierKey) -> list[ClassifierKey]:
        return [oracle for oracle in self.oracles if oracle.model != subject.model]

    @property
    def runs(self) -> list[SamplerRun]:
        return list(dict.fromkeys(chain.from_iterable(map(self.runs_of, self.subjects))))

    @property
    def runs_by_classifier(self) -> dict[ClassifierKey, list[SamplerRun]]:
        """Maps each classifier to the runs that it predicts on.

        A run is classified by the oracles and by the classifier that steered it. An unguided run is
        classified by the oracles and by every subject.
        """
        runs_by_classifier: dict[ClassifierKey, list[SamplerRun]] = {}
        for subject in self.subjects:
            for run in self.runs_of(subject):
                for classifier in (run.subject or subject, *self.oracles_of(subject)):
                    if run not in runs_by_classifier.setdefault(classifier, []):
                        runs_by_classifier[classifier].append(run)
        return runs_by_classifier


class ExplanationsAudit(Audit[Explanations]):
    """Diffusion explanations, which show what would change a model's decision."""

    config = Explanations
    uses_markers = True
    title = "explanations"
    credit = (
        "Explanations follow Augustin, Boreiko, Croce and Hein (NeurIPS 2022), and their "
        "evaluation Vaeth et al. (arXiv:2308.06100)."
    )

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
        return Plan(subjects, list(map(ClassifierKey, settings.oracle_names)), settings.switches)

    def variant_of(self, key: ClassifierKey) -> str:
        """Names the training variant in the marker benchmark that `key` refers to."""
        rate = self.settings.inject_p[0] if key.untrained else key.inject_p
        return Rates(rate, 0).variant(self.marker.name if self.marker else None)

    @property
    def layout(self) -> Layout:
        tables = ("summary", "explanations", "cases")
        return {
            **{name: f"explanations/{name}.parquet" for name in tables},
            "map_keys": "explanations/maps.parquet",
            **{name: f"explanations/{name}.npy" for name in ("originals", "maps")},
            "generated": {
                run.key: f"explanations/generated/{run.key}.npy" for run in self.plan.runs
            },
        }


AUDIT = ExplanationsAudit
