"""A whole study, and what follows from its sections together."""

from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import Field, model_validator

from shortcut_audit.core.workspace import TrainingLog
from shortcut_audit.study.base import Device, Name, OneOrMany, Settings
from shortcut_audit.study.consistency import require_consistent
from shortcut_audit.study.counterfactuals import Counterfactuals
from shortcut_audit.study.dataset import Dataset
from shortcut_audit.study.explanations import Explanations
from shortcut_audit.study.finished import AnyModel, Finished
from shortcut_audit.study.generators import Generator, Local
from shortcut_audit.study.graph import (
    LABEL,
    DeclaredGraph,
    Intervention,
    JudgedNode,
    descendants,
    reaches_image,
)
from shortcut_audit.study.models import Judge, Model, Network
from shortcut_audit.study.oodselect import OODSelect
from shortcut_audit.study.planned import AUDITS, Audit, Means
from shortcut_audit.study.review import Limits, Redrawing, Requirements, Review
from shortcut_audit.study.shifts import Shift, Shifts
from shortcut_audit.study.shortcut import Shortcut
from shortcut_audit.study.stress import Stress


class Study(Settings):
    name: Name
    """Results go to `results/<name>/`."""
    seed: int = Field(0, ge=0)
    """Decides the split, training and the bootstrap."""
    device: Device = "auto"
    """`auto` takes CUDA, then MPS, then the CPU. On a cluster, only `cuda` asks for a GPU."""
    training_log: TrainingLog = "csv"
    """Where losses and scores go while a network trains."""
    checkpoint_seconds: float = Field(120, ge=0)
    """How often training saves its state, to resume from after a kill."""
    dataset: Dataset
    """The images, and what their metadata means."""
    shifts: Shifts = []
    """The changes of domain to test."""
    models: Annotated[list[AnyModel], OneOrMany] = Field([Model(name="small")], min_length=1)
    """The classifiers to audit: trained here, or finished."""
    audits: Annotated[list[Audit], OneOrMany] | None = None
    """What the report holds; by default, all that are possible. `counterfactuals` needs a shift or
    a `graph`, and `stress` and `oodselect` a shift. `stress` brings `counterfactuals` with it.
    `explanations` is a default only where the study has that section. One that the models cannot
    support is skipped."""
    limits: Limits = Limits()
    """What the findings are held against."""
    requirements: Requirements = Requirements()
    """What the model's use requires."""
    review: Review = Review()
    """Subgroups, reliance and sensitivity of each model."""
    shortcut: Shortcut = Shortcut()
    """Marker injection."""
    graph: DeclaredGraph = {}
    """The attributes that generators are conditioned on, and which causes which."""
    generators: Annotated[list[Generator], OneOrMany] = [Local(name="local")]
    """What redraws images. With `[]`, none is redrawn."""
    judge: Judge = Judge()
    """Reads a node from generated images."""
    predictor: Judge = Judge()
    """Reads a node for a generator's fine-tuning, at the study's image size."""
    counterfactuals: Counterfactuals = Counterfactuals()
    """How generated images are judged."""
    stress: Stress = Stress()
    """Forecasts of each shift."""
    explanations: Explanations | None = Field(None, exclude_if=lambda given: given is None)
    """What would change a model's decision."""
    oodselect: OODSelect = OODSelect()
    """The search for images on which better models do worse."""

    @model_validator(mode="before")
    @classmethod
    def _asked_to_explain(cls, given: Any) -> Any:
        """The key asks for the audit, even with nothing below it."""
        empty = isinstance(given, dict) and given.get("explanations", False) is None
        return given | {"explanations": {}} if empty else given

    @model_validator(mode="before")
    @classmethod
    def _table_alone(cls, given: Any) -> Any:
        """Without a folder of images, the predictions may be the metadata too."""
        dataset = given.get("dataset") if isinstance(given, dict) else None
        if not isinstance(dataset, dict) or dataset.get("root"):
            return given
        if isinstance(dataset.get("metadata"), list):
            return given
        models = models if isinstance(models := given.get("models"), list) else [models]
        tables = [isinstance(model, dict) and model.get("predictions") for model in models]
        if not (tables and all(tables)) or dataset.get("format") == "phantom":
            return given
        file = Path(str(dataset.get("metadata") or tables[0]))
        split = {} if (dataset.get("columns") or {}).get("split") else {"split": "test"}
        return given | {"dataset": split | dataset | {"root": file.parent, "metadata": file.name}}

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        require_consistent(self)
        return self

    def require_possible(self, audit: str) -> None:
        if obstacle := self.means.obstacle(audit):
            raise ValueError(f"the audit {audit!r} {obstacle}")
        nodes = self.nodes
        moved = {d for shift in self.shifts for d in descendants(nodes, self._node_of(shift))}
        if audit == "stress" and any((nodes[name].attribute or name) == LABEL for name in moved):
            raise ValueError(
                "a stress test needs counterfactuals that keep their label, but in the graph a "
                "shift causes it. Remove that parent, or leave `stress` out of `audits`."
            )
        if audit == "stress" and self.counterfactuals.split != "test":
            raise ValueError(
                "a stress test needs counterfactuals of the test split. While you tune on "
                "another, set `audits: [counterfactuals]`."
            )

    @property
    def means(self) -> Means:
        return Means(
            images=not self.dataset.is_text,
            one_label=not self.dataset.tasks,
            training_split=not self.dataset.split.all_test,
            shifts=bool(self.shifts),
            interventions=bool(self.interventions),
            generators=bool(self.generators),
            trained=bool(self.trained),
            runnable=bool(self.runnable),
            differentiable=bool(self.explaining.subjects_among(self.models)),
        )

    @property
    def planned_audits(self) -> list[Audit]:
        """In report order. A stress test is never shown without the check of its images."""
        asked = set(AUDITS if self.audits is None else self.audits)
        if self.audits is None and not self.explanations:
            asked.discard("explanations")  # It trains four more networks.
        if self.finished:
            asked.add("review")
        if "stress" in asked and not self.means.obstacle("stress"):
            asked.add("counterfactuals")
        elif self.audits is None and not self.runnable:
            asked.discard("counterfactuals")
        if self.audits is None and self.dataset.is_table_alone:
            asked = {"review"}
        return [audit for audit in AUDITS if audit in asked and not self.means.obstacle(audit)]

    @property
    def trained(self) -> list[Model]:
        return [model for model in self.models if isinstance(model, Model)]

    @property
    def finished(self) -> list[Finished]:
        return [model for model in self.models if isinstance(model, Finished)]

    @property
    def runnable(self) -> list[Model | Finished]:
        return [own for own in self.models if isinstance(own, Model) or own.form != "table"]

    @property
    def redrawn(self) -> dict[str, Redrawing]:
        """The attributes that the review changes in the image: by default, the shifted ones."""
        shifted = [shift.attribute for shift in self.shifts if self.generators]
        shifted = [own for own in shifted if own in (self.review.attributes or [own])]
        names = shifted if self.review.redraw is None else self.review.redraw
        return {
            name: Redrawing(
                attribute=name,
                categorical=name in self.review.categorical,
                shifts=[shift for shift in self.shifts if shift.attribute == name],
                every_pair=self.review.redraw is not None,
            )
            for name in (names if self.runnable and not self.dataset.tasks else [])
        }

    @property
    def targets(self) -> list[tuple[str, list[str]]]:
        """Where the models are to be used: each attribute with its values."""
        shifted = ((shift.attribute, shift.target) for shift in self.shifts)
        return [*self.requirements.target.items(), *shifted]

    @property
    def needs_images(self) -> bool:
        """Tables of predictions are reviewed without them."""
        return bool(self.runnable) or self.planned_audits != ["review"]

    @property
    def explaining(self) -> Explanations:
        return self.explanations or Explanations()

    @property
    def nodes(self) -> dict[str, JudgedNode]:
        """The graph, with a root for each shifted attribute that it lacks."""
        shifted = sorted({self._node_of(shift) for shift in self.shifts} - set(self.graph))
        return self.graph | dict.fromkeys(shifted, JudgedNode())

    @property
    def interventions(self) -> list[Intervention]:
        """The shifts. By default, a study without any intervenes on each node instead."""
        named = self.counterfactuals.interventions
        if named is None:
            named = [n for n in self.graph if reaches_image(self.graph, n) and not self.shifts]
        shifts = [Intervention(node=self._node_of(shift), shift=shift) for shift in self.shifts]
        return [*shifts, *(Intervention(node=name) for name in named)]

    def _node_of(self, shift: Shift) -> str:
        named = (name for name, node in self.graph.items() if node.attribute == shift.attribute)
        name = next(named, shift.attribute)
        if name in self.graph and (self.graph[name].attribute or name) != shift.attribute:
            raise ValueError(f"the node {name!r} is not the attribute {name!r}: rename the node.")
        return name

    @property
    def networks(self) -> list[Network]:
        return [
            *self.trained,
            *filter(None, (model.published for model in self.finished)),
            self.judge,
            self.predictor,
            self.stress.label_judge,
            *self.counterfactuals.features,
            self.explaining.guide,
            *self.explaining.trained_oracles,
            *self.oodselect.zoo.networks,
        ]

    @property
    def hub_models(self) -> list[str]:
        encoders = [encoder.model for encoder in self.oodselect.zoo.encoders]
        diffusion = filter(None, [self.explaining.diffusion.pretrained])
        own = filter(None, (model.hub for model in self.finished))
        return [*encoders, *self.oodselect.describe.models, *diffusion, *own]

    @property
    def extras(self) -> list[str]:
        """Those that its planned audits need, beyond what a network asks for when it is built."""
        needs = {
            "text": "oodselect" in self.planned_audits and self.oodselect.zoo.encoders,
            "describe": "oodselect" in self.planned_audits and self.oodselect.describe.models,
            "tensorboard": self.training_log == "tensorboard",
            "wandb": self.training_log == "wandb",
            "transformers": any(model.hub for model in self.finished),
            "diffusers": "explanations" in self.planned_audits
            and self.explaining.diffusion.pretrained,
        }
        return [extra for extra, needed in needs.items() if needed]

    @property
    def compared(self) -> list[tuple[str, str]]:
        """By default, each further model is held against the first."""
        names, given = [model.name for model in self.trained], self.shortcut.compare
        return [(other, names[0]) for other in names[1:]] if given is None else given
