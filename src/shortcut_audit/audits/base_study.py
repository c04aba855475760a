"""The part of a study that every audit may read."""

from pathlib import Path
from typing import Annotated, Any

from pydantic import Field, model_validator

from shortcut_audit.core.limits import Limits
from shortcut_audit.core.predictions import custom_name
from shortcut_audit.core.requirements import Requirements
from shortcut_audit.core.settings import Device, Name, OneOrMany, Settings
from shortcut_audit.core.user_code.references import Function
from shortcut_audit.core.workspace import TrainingLog
from shortcut_audit.data.config.dataset import Dataset
from shortcut_audit.data.config.graph import Intervention, reaches_image
from shortcut_audit.data.config.shifts import Shift, Shifts
from shortcut_audit.edits.config.injection import Injection
from shortcut_audit.edits.config.perturbations import EditSpec
from shortcut_audit.generators.config import Generator, Local
from shortcut_audit.generators.graph_config import DeclaredGraph, MeasuredNode
from shortcut_audit.generators.validity.config import Robustness, Validation
from shortcut_audit.models.config import AttributeClassifier, Model
from shortcut_audit.models.external.config import AnyModel, ExternalModel


class BaseStudy(Settings):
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
    audits: Annotated[list[str], OneOrMany] | None = None
    """What the report holds; by default, all that are possible. `counterfactuals` needs a shift or
    a `graph`, and `stress` and `oodselect` a shift. `stress` brings `counterfactuals` with it.
    `explanations` is a default only where the study has that section. One that the models cannot
    support is skipped."""
    limits: Limits = Limits()
    """What the findings are held against."""
    requirements: Requirements = Requirements()
    """What the model's use requires."""
    edits: dict[Name, Function] = {}
    """Your own edits, which the review and the stress test apply beside the perturbations:
    `{vignette: edits.py:vignette}`."""
    graph: DeclaredGraph = {}
    """The attributes that generators are conditioned on, and which causes which."""
    generators: Annotated[list[Generator], OneOrMany] = [Local(name="local")]
    """What redraws images. With `[]`, none is redrawn."""
    judge: AttributeClassifier = AttributeClassifier()
    """Reads a node from generated images."""
    predictor: AttributeClassifier = AttributeClassifier()
    """Reads a node for a generator's fine-tuning, at the study's image size."""

    # Several audits use these parts of three audits' sections. The Study has the sections whole.
    shortcut: Injection = Injection()
    counterfactuals: Validation = Validation()
    stress: Robustness = Robustness()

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

    @property
    def planned_audits(self) -> list[str]:
        """In the order of the registry."""
        raise NotImplementedError

    @property
    def trained(self) -> list[Model]:
        return [model for model in self.models if isinstance(model, Model)]

    @property
    def external(self) -> list[ExternalModel]:
        return [model for model in self.models if isinstance(model, ExternalModel)]

    @property
    def runnable(self) -> list[Model | ExternalModel]:
        return [own for own in self.models if isinstance(own, Model) or own.form != "table"]

    @property
    def edit_tests(self) -> dict[str, EditSpec]:
        """The perturbations and the user's edits, under the names that tables give them."""
        custom = {custom_name(name): function for name, function in self.edits.items()}
        return {**self.stress.perturbations.tests, **custom}

    @property
    def nodes(self) -> dict[str, MeasuredNode]:
        """The graph, with a root for each shifted attribute that it lacks."""
        shifted = sorted({self.node_of(shift) for shift in self.shifts} - set(self.graph))
        return self.graph | dict.fromkeys(shifted, MeasuredNode())

    @property
    def interventions(self) -> list[Intervention]:
        """The shifts. By default, a study without any intervenes on each node instead."""
        named = self.counterfactuals.interventions
        if named is None:
            named = [n for n in self.graph if reaches_image(self.graph, n) and not self.shifts]
        shifts = [Intervention(node=self.node_of(shift), shift=shift) for shift in self.shifts]
        return [*shifts, *(Intervention(node=name) for name in named)]

    def node_of(self, shift: Shift) -> str:
        named = (name for name, node in self.graph.items() if node.attribute == shift.attribute)
        name = next(named, shift.attribute)
        if name in self.graph and (self.graph[name].attribute or name) != shift.attribute:
            raise ValueError(f"the node {name!r} is not the attribute {name!r}: rename the node.")
        return name
