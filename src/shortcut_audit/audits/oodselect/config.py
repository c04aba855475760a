"""Settings of the zoo, of OODSelect's search, and of the description of its subset."""

import re
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from shortcut_audit.core.settings import ImageSize, OneOrMany, Settings, require_distinct
from shortcut_audit.models.config import Network
from shortcut_audit.models.hub.fetching import HubModel, file_key

Loss = Literal["r", "r2"]


def _leading_word(name: str) -> str:
    return re.split(r"[^A-Za-z]", name.rstrip("/").rpartition("/")[2])[0].lower() or name


def run_id(member: str, number: int) -> str:
    return f"{member}-{number:04d}"


class ZooNetwork(Network):
    mode: Literal["transfer", "finetune"] | None = None
    """`transfer` trains a linear head, and is the default if `pretrained`; otherwise it is
    `finetune`."""
    family: str | None = None
    """By default, the first word of `arch`, or a built-in `arch` with its `width`."""

    @property
    def frozen(self) -> bool:
        return self.mode == "transfer" if self.mode else bool(self.pretrained)

    @property
    def key(self) -> str:
        identity = self.part(Network).model_dump_json(exclude_defaults=True)
        return file_key(self.arch, f"{identity}frozen" if self.frozen else identity)

    @property
    def family_name(self) -> str:
        default = f"{self.arch}-{self.width}" if self.is_built_in else _leading_word(self.arch)
        return self.family or default


class TextEncoder(Settings):
    model: HubModel
    """A Hugging Face name or a folder."""
    max_tokens: int = Field(128, ge=8)
    """Longer texts are cut."""
    family: str | None = None
    """By default, the first word of its name."""

    @model_validator(mode="before")
    @classmethod
    def _name_alone(cls, value: object) -> object:
        return {"model": value} if isinstance(value, str) else value

    @property
    def frozen(self) -> bool:
        return True

    @property
    def key(self) -> str:
        return file_key(self.model, f"{self.model} {self.max_tokens}")

    @property
    def family_name(self) -> str:
        return self.family or _leading_word(self.model)


Member = ZooNetwork | TextEncoder


class Schedule(Settings):
    checkpoints: int = Field(4, ge=1)
    steps_per_checkpoint: int = Field(100, ge=1)
    """The models kept from each run, and the steps between them."""


class ZooSettings(Schedule):
    networks: Annotated[list[ZooNetwork], OneOrMany] = []
    """By default, `small_cnn` at the widths 4 and 8."""
    encoders: Annotated[list[TextEncoder], OneOrMany] = []
    """A list of encoders, for texts."""
    runs: int = Field(25, ge=5)
    # The last job trains as many, so that the zoo can grow without repeating a run.
    runs_per_job: int = Field(25, ge=1)
    """The runs for each network, and in one job. A search needs 25 in all."""

    @model_validator(mode="after")
    def _distinct(self) -> Self:
        keys = [member.key for member in self.members]
        if len(set(keys)) < len(keys):
            raise ValueError("a network is listed twice. For more of its models, raise `runs`.")
        return self

    @property
    def members(self) -> list[Member]:
        return [*self.encoders, *self.networks] or [ZooNetwork(width=4), ZooNetwork(width=8)]

    @property
    def shards(self) -> list[list[int]]:
        """Lists each job's run numbers. The last job is full too, so growing repeats no run."""
        size = self.runs_per_job
        return [list(range(first, first + size)) for first in range(0, self.runs, size)]


class SearchSettings(Settings):
    sizes: Annotated[list[Annotated[int, Field(ge=2)]], OneOrMany] | None = None
    """The subsets' sizes in samples; by default, 5, 10, 25, 50 and 75% of the pool."""
    loss: Loss = "r"
    """`r` seeks an inverse correlation, and `r2` none."""
    trials: int = Field(4, ge=1)
    steps: int = Field(30, ge=1)
    """The trials for each size, and the solver steps in each."""
    permutations: int = Field(19, ge=0)
    # A shift is blamed only for what exceeds the controls.
    controls: int = Field(8, ge=3)
    """The repeats with shuffled source accuracies, and on held-out source samples."""
    split_by: Literal["run", "family"] = "run"
    """The test models come from another `run`, or another `family`."""
    keep_class_shares: bool = False
    """Gives each subset the pool's mix of classes."""


class Comparison(Settings):
    """Which subset is described, and which samples it is compared with."""

    size: int | None = None
    """One of the `sizes`; by default, the best on the tuning models."""
    against: Literal["rest", "source"] = "rest"
    """Compares it with the `rest` of the target, or with the `source`."""
    within: str | None = None
    """Restricts both sets to this class."""


class Proposal(Settings):
    captions: int = Field(25, ge=1)
    proposals: int = Field(25, ge=1)
    """The images to caption from each set, and the differences to ask for."""


class Ranking(Settings):
    phrases: Annotated[list[Annotated[str, Field(min_length=1)]], OneOrMany] = []
    tested: int = Field(200, ge=5)
    """Your own phrases, and the images from each set on which phrases are tested."""


class Describe(Ranking, Comparison, Proposal):
    captioner: HubModel | None = None
    proposer: HubModel | None = None
    ranker: HubModel | None = None
    """The captioning, language and image-text models, as Hugging Face names or folders."""
    image_size: ImageSize = 224
    """The side at which they get the images."""

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if bool(self.captioner) != bool(self.proposer):
            raise ValueError("the `proposer` reads what the `captioner` writes: name both.")
        if bool(self.ranker) != bool(self.phrases or self.proposer):
            raise ValueError(
                "a `ranker`, such as google/siglip-base-patch16-224, tests your `phrases` or "
                "those of a `proposer`: give it with one of them."
            )
        return self

    @property
    def models(self) -> list[str]:
        return [name for name in (self.captioner, self.proposer, self.ranker) if name]


class OODSelect(SearchSettings):
    zoo: ZooSettings = ZooSettings()
    """The models that are trained on each source."""
    describe: Describe = Describe()
    """Puts the subset into words."""
    subsets: Annotated[list[Path], OneOrMany] = []
    """Selection files to score the zoo and the `models` on."""

    @model_validator(mode="after")
    def _distinct_file_names(self) -> Self:
        require_distinct("the file names of `subsets`", (file.stem for file in self.subsets))
        return self
