"""The settings of the generators, of their causal graph, and of the checks on their images."""

from graphlib import CycleError
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, PositiveFloat, model_validator

from shortcut_audit.core.errors import listing, suggestion
from shortcut_audit.core.settings import (
    Fraction,
    Name,
    OneOrMany,
    Precision,
    Settings,
    require_distinct,
)
from shortcut_audit.data.config.graph import Graph, Node, causal_order
from shortcut_audit.edits.config import Perturbations
from shortcut_audit.models.config import Augment, FlagOrPath, LabelClassifier, ModelConfig
from shortcut_audit.models.perceptual_config import STANDARD_FILES, Features, Standard

# Composition and reversibility are measured after this many cycles, as by Melistas et al.
CYCLES = (1, 10)


class FineTuning(Settings):
    steps: int = Field(500, ge=1)
    batch_size: int = Field(32, ge=1)
    learning_rate: PositiveFloat = 2e-4
    """How it is fine-tuned."""
    slack: float = Field(0.05, ge=0)
    """The share by which the generator's own loss may grow."""
    preservation: float = Field(0, ge=0)
    """The penalty on changes in the other attributes' logits."""


class InferenceSettings(Settings):
    """The part of a generator that can change without training it again."""

    temperature: Fraction = 1
    solver_steps: int = Field(16, ge=2)
    noise_levels: tuple[float, float] = (0.05, 60)
    guidance: float | dict[Name, float] = 1.5
    mediation: Fraction = 0.65


class GeneratorSettings(Settings):
    name: Name
    """By default, the kind."""
    width: int = Field(16, ge=2)
    """The channels at half the image's size; for `local`, at each pixel."""
    steps: int = Field(1500, ge=1)
    batch_size: int = Field(32, ge=1)
    learning_rate: PositiveFloat = 2e-3
    augment: Augment = Augment(shift=0)
    """How it is trained."""
    even_levels: bool = False
    """Draws a small site as often as a large one."""
    precision: Precision = "full"
    """Our figures were measured with `full`."""
    temperature: Fraction = 1
    """The share of each pixel's residual that is added back."""
    fine_tuning: FineTuning | None = None
    """Fine-tunes it against the `predictor`."""

    @property
    def inference(self) -> InferenceSettings:
        return InferenceSettings(**self.model_dump(include=set(InferenceSettings.model_fields)))

    @property
    def training(self) -> dict[str, Any]:
        """Returns the settings that the first checkpoint depends on."""
        return self.model_dump(exclude={*InferenceSettings.model_fields, "fine_tuning"})


class VAE(GeneratorSettings):
    kind: Literal["vae"] = "vae"
    """A conditional VAE."""
    latents: int = Field(16, ge=1)
    # Raising it pushes attributes out of the latents, and blurs.
    beta: PositiveFloat = 5.0
    """The latent dimensions, and the KL weight."""


class HVAE(GeneratorSettings):
    kind: Literal["hvae"] = "hvae"
    """A hierarchical VAE."""
    # Coarser maps have up to four times as many.
    latents: int = Field(2, ge=1)
    beta: PositiveFloat = 8.0
    """The channels of the finest map, and the KL weight."""
    detail: bool = False
    """Adds latents, so that far less of an image is lost."""
    prior: Literal["exogenous", "mediator"] = "exogenous"
    """The latents are `exogenous`, or a `mediator` that depends on the parents."""
    mediation: Fraction = InferenceSettings().mediation
    """1 keeps a mediator's latents (the direct effect), and 0 moves them with their prior."""

    @model_validator(mode="after")
    def _mediated(self) -> Self:
        if self.prior == "exogenous" and self.mediation != InferenceSettings().mediation:
            raise ValueError("`mediation` needs `prior: mediator`.")
        return self


class GAN(GeneratorSettings):
    kind: Literal["gan"] = "gan"
    """A conditional GAN with an encoder."""
    latents: int = Field(32, ge=1)
    """The latent dimensions."""


class Flow(GeneratorSettings):
    kind: Literal["flow"] = "flow"
    """Flow matching."""
    steps: int = Field(2000, ge=1)
    batch_size: int = Field(16, ge=1)
    learning_rate: PositiveFloat = 4e-3
    temperature: Fraction = 0
    solver_steps: int = Field(InferenceSettings().solver_steps, ge=2)
    noise_levels: tuple[PositiveFloat, PositiveFloat] = InferenceSettings().noise_levels
    """The solver's steps in each direction, and its range of noise, where 1 is 64 grey levels."""
    # A node that the map leaves out gets 1.
    guidance: float | dict[Name, float] = InferenceSettings().guidance
    """One weight, or `{node: weight}`. 1 means no guidance."""

    @model_validator(mode="after")
    def _rising(self) -> Self:
        if self.noise_levels[0] >= self.noise_levels[1]:
            raise ValueError("`noise_levels` must give the lowest level and then the highest.")
        return self


class Local(GeneratorSettings):
    kind: Literal["local"] = "local"
    """Changes tone and texture alone."""
    steps: int = Field(1000, ge=1)
    batch_size: int = Field(32, ge=4)
    learning_rate: PositiveFloat = 0.02
    temperature: Fraction = 0


class Truth(Settings):
    name: Name
    """By default, the kind."""
    kind: Literal["phantom"] = "phantom"
    """Renders the phantom's true counterfactuals, and takes no other key."""


KINDS = ("vae", "hvae", "gan", "flow", "local", "phantom")


def named_by_kind(entry: Any) -> Any:
    if isinstance(entry, str):
        entry = {"kind": entry}
    if not isinstance(entry, dict):
        return entry
    name = entry.get("name")
    kind = str(entry.get("kind") or (name if name in KINDS else "local")).lower()
    if kind not in KINDS:
        raise ValueError(f"the kind {kind!r} is none of {listing(KINDS)}.")
    return entry | {"kind": kind, "name": name or kind}


Learned = Annotated[VAE | HVAE | GAN | Flow | Local, Field(discriminator="kind")]
Generator = Annotated[
    VAE | HVAE | GAN | Flow | Local | Truth,
    Field(discriminator="kind"),
    BeforeValidator(named_by_kind),
]


class MeasuredNode(Node):
    """A node as the study declares it, with how it is read from an image."""

    measure: Literal["judge", "intensity"] = "judge"
    """The `judge` reads it, or it is the pixels' `intensity`."""
    augment: Augment | None = None
    """Replaces that of its `judge` and `predictor`."""

    @model_validator(mode="after")
    def _fits_the_kind(self) -> Self:
        if self.kind != "continuous" and (self.range or self.measure != "judge"):
            raise ValueError("only a node of kind 'continuous' takes a `range` or a `measure`.")
        if self.range and self.range[0] >= self.range[1]:
            raise ValueError("`range` must give the lowest and then the highest possible value.")
        require_distinct("parents", self.parents)
        return self

    @property
    def causal(self) -> Node:
        return self.part(Node)

    def read_by(self, config: ModelConfig) -> ModelConfig:
        """Applies this node's augmentation: one that suits an attribute may hide another."""
        training = config.training.model_copy(update={"augment": self.augment})
        return config.model_copy(update={"training": training}) if self.augment else config


def _from_kind(entry: Any) -> Any:
    return {"kind": entry} if isinstance(entry, str) else entry or {}


def _acyclic(graph: Graph) -> Graph:
    require_distinct("the names of nodes", graph)
    require_distinct("the attributes of nodes", (n.attribute or name for name, n in graph.items()))
    for name, node in graph.items():
        if unknown := [parent for parent in node.parents if parent not in graph]:
            raise ValueError(
                f"{name!r} has the unknown parent {listing(unknown)}."
                f"{suggestion(unknown[0], graph)} Declare it too; the graph has {listing(graph)}."
            )
    try:
        causal_order(graph)
    except CycleError as error:
        cycle = " -> ".join(error.args[1])
        raise ValueError(f"the graph has the cycle {cycle}. Remove one of these parents.") from None
    return graph


DeclaredGraph = Annotated[
    dict[Name, Annotated[MeasuredNode, BeforeValidator(_from_kind)]], AfterValidator(_acyclic)
]


class Validation(Settings):
    interventions: Annotated[list[Name], OneOrMany] | None = None
    """The nodes to change beside the shifts; by default, all if there is no shift."""
    split: Literal["val", "test"] = "test"
    """`val` is for tuning. A stress test needs `test`."""
    composition_images: int = Field(200, ge=1)
    reversibility_images: int = Field(32, ge=1)
    """How many images get ten null edits, and ten edits with their inverses."""
    features: Annotated[list[Features], OneOrMany] = []
    """A list of further networks for distances and realism."""
    inception: FlagOrPath = False
    lpips: FlagOrPath = False
    """The networks of FID and KID, and of LPIPS. `true` downloads one, and a path names its file or
    folder."""

    @model_validator(mode="after")
    def _distinct(self) -> Self:
        require_distinct("interventions", self.interventions or [])
        require_distinct("the names of `features`", (network.name for network in self.features))
        return self

    @property
    def standards(self) -> dict[Standard, Path | None]:
        """Maps each requested standard network to its file, or to None to download it."""
        files: dict[Standard, Path | None] = {}
        for name, published in STANDARD_FILES.items():
            if setting := getattr(self, name):
                path = None if setting is True else setting.expanduser()
                files[name] = path / published if path and path.is_dir() else path
        return files


class Robustness(Settings):
    perturbations: Perturbations = Perturbations()
    """The strengths, or `[]` for none. The review judges those that you write in full, and the
    defaults only as far as real images vary."""
    label_judge: LabelClassifier = LabelClassifier()
    """The classifier that checks that an edit kept the label."""
