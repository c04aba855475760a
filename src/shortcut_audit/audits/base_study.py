"""The part of a study that every audit may read."""

from pathlib import Path
from typing import Annotated, Any

from pydantic import Field, model_validator

from shortcut_audit.audits.repaired import Repaired, repaired_name
from shortcut_audit.core.limits import Limits
from shortcut_audit.core.predictions import custom_name
from shortcut_audit.core.requirements import Requirements
from shortcut_audit.core.settings import Device, Name, OneOrMany, Settings
from shortcut_audit.core.user_code.references import Function
from shortcut_audit.core.workspace import TrainingLog
from shortcut_audit.data.config.dataset import Dataset
from shortcut_audit.data.config.graph import Intervention, reaches_image
from shortcut_audit.data.config.shifts import Shift, Shifts
from shortcut_audit.edits.config import EditSpec, Injection
from shortcut_audit.generators.config import Generator, Local
from shortcut_audit.generators.graph_config import DeclaredGraph, MeasuredNode
from shortcut_audit.generators.validity.config import Robustness, Validation
from shortcut_audit.models.config import AttributeClassifier, Model
from shortcut_audit.models.external.config import AnyModel, ExternalModel


class BaseStudy(Settings):
    name: Name
    """The study's name. Results go to `results/<name>/`."""
    seed: int = Field(0, ge=0)
    """The random seed of the split, of training and of the bootstrap."""
    device: Device = "auto"
    """Where networks run. `auto` takes CUDA, then MPS, then the CPU. On a cluster, `auto`
    asks for a GPU only if a default resource names one."""
    stop_early: bool = True
    """Whether the review's edits and the marker benchmark's heat maps stop as soon as their
    intervals allow it. With `false`, each gets all of its images."""
    training_log: TrainingLog = "csv"
    """Where losses and scores go while a network trains."""
    checkpoint_seconds: float = Field(120, ge=0)
    """How often training saves its state, in seconds, so that a killed job can resume."""
    dataset: Dataset
    """The images, and what their metadata means."""
    shifts: Shifts = []
    """The changes of domain to test."""
    models: Annotated[list[AnyModel], OneOrMany] = Field([Model(name="small")], min_length=1)
    """The classifiers to audit: models that are trained here, or external models."""
    audits: Annotated[list[str], OneOrMany] | None = None
    """The audits to run; by default, all that are possible. `counterfactuals` needs a shift or a
    `graph`, and `stress` and `oodselect` need a shift. `stress` brings `counterfactuals` with it.
    `explanations` is a default only where the study has that section. An audit that the models
    cannot support is skipped."""
    limits: Limits = Limits()
    """The limits that decide whether a check passes."""
    requirements: Requirements = Requirements()
    """What the model's intended use requires of it."""
    edits: dict[Name, Function] = {}
    """Your own edits, which the review and the stress test apply beside the perturbations:
    `{vignette: edits.py:vignette}`."""
    graph: DeclaredGraph = {}
    """The attributes that generators are conditioned on, and which causes which."""
    generators: Annotated[list[Generator], OneOrMany] = [Local(name="local")]
    """The models that generate counterfactuals. With `[]`, no counterfactuals are generated."""
    judge: AttributeClassifier = AttributeClassifier()
    """The attribute classifier that reads a node of the graph from generated images."""
    predictor: AttributeClassifier = AttributeClassifier()
    """The attribute classifier that guides a generator's fine-tuning, at the study's image size."""

    # Several audits use these parts of four audits' sections. `Study` has the full sections.
    shortcut: Injection = Injection()
    counterfactuals: Validation = Validation()
    stress: Robustness = Robustness()
    repair: Repaired | None = None

    @model_validator(mode="before")
    @classmethod
    def _table_alone(cls, raw: Any) -> Any:
        """Without a folder of images, the predictions may be the metadata too."""
        dataset = raw.get("dataset") if isinstance(raw, dict) else None
        if not isinstance(dataset, dict) or dataset.get("root"):
            return raw
        if isinstance(dataset.get("metadata"), list):
            return raw
        models = models if isinstance(models := raw.get("models"), list) else [models]
        tables = [isinstance(model, dict) and model.get("predictions") for model in models]
        if not (tables and all(tables)) or str(dataset.get("format")).lower() == "phantom":
            return raw
        file = Path(str(dataset.get("metadata") or tables[0]))
        split = {} if (dataset.get("columns") or {}).get("split") else {"split": "test"}
        return raw | {"dataset": split | dataset | {"root": file.parent, "metadata": file.name}}

    @property
    def planned_audits(self) -> list[str]:
        """The names of the audits that will run, in the order of the registry."""
        raise NotImplementedError

    @property
    def trained(self) -> list[Model]:
        return [model for model in self.models if isinstance(model, Model)]

    @property
    def external(self) -> list[ExternalModel]:
        return [model for model in self.models if isinstance(model, ExternalModel)]

    @property
    def runnable(self) -> list[Model | ExternalModel]:
        return [model for model in self.models if isinstance(model, Model) or model.form != "table"]

    @property
    def repaired(self) -> dict[str, Model | ExternalModel]:
        """The name of the repaired model, if there is one, with the model that it is made from."""
        if not self.repair:
            return {}
        name = self.repair.model or (self.models[0].name if len(self.models) == 1 else None)
        return {repaired_name(model.name): model for model in self.models if model.name == name}

    @property
    def audited(self) -> dict[str, Model | ExternalModel]:
        """Every name that gets a verdict, with the model that it is or is made from."""
        return {model.name: model for model in self.models} | self.repaired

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
        """One for each shift. By default, a study without shifts intervenes on each node."""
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
