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
    """`transfer` trains a linear head on frozen features, and `finetune` trains the whole network.
    The default is `transfer` for a pretrained network, and otherwise `finetune`."""
    family: str | None = None
    """The network's family, which `split_by: family` keeps together. By default it is the first
    word of `arch`, or `arch` and `width` for a built-in network."""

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
    """The text encoder, as a Hugging Face name or a folder."""
    max_tokens: int = Field(128, ge=8)
    """Longer texts are cut to this number of tokens."""
    family: str | None = None
    """The encoder's family, which `split_by: family` keeps together. By default it is the first
    word of the encoder's name."""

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
    """The number of checkpoints that are kept from each run. Each is a model of the zoo."""
    steps_per_checkpoint: int = Field(100, ge=1)
    """The number of training steps between two checkpoints."""


class ZooSettings(Schedule):
    networks: Annotated[list[ZooNetwork], OneOrMany] = []
    """The zoo's image networks; by default, a `small_cnn` of width 4 and one of width 8."""
    encoders: Annotated[list[TextEncoder], OneOrMany] = []
    """The zoo's encoders, for a dataset of texts. Each is a Hugging Face name, or a mapping with
    the key `model`."""
    runs: int = Field(25, ge=5)
    """The number of training runs for each network or encoder. A search needs 25 runs in all."""
    runs_per_job: int = Field(25, ge=1)
    """The number of runs that one job trains. The last job trains as many, so that the zoo can grow
    without repeating a run."""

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
    """The sizes of the subsets, in samples. By default they are 5, 10, 25, 50 and 75% of the
    pool."""
    loss: Loss = "r"
    """`r` seeks an inverse correlation between source and subset accuracy, and `r2` seeks no
    correlation."""
    trials: int = Field(4, ge=1)
    """The number of Optuna trials for each size."""
    steps: int = Field(30, ge=1)
    """The number of solver steps in a trial."""
    permutations: int = Field(19, ge=0)
    """How often the search is repeated with shuffled source accuracies, which gives the null."""
    controls: int = Field(8, ge=3)
    """How often the search is repeated on held-out source samples. A shift is blamed only for what
    exceeds these controls."""
    split_by: Literal["run", "family"] = "run"
    """Whether the test models come from other training runs than the remaining models, or from
    other families."""
    keep_class_shares: bool = False
    """Gives each subset the pool's mix of classes."""


class Comparison(Settings):
    """Which subset is described, and which samples it is compared with."""

    size: int | None = None
    """Which of the `sizes` is described; by default, the size that does best on the tuning
    models."""
    against: Literal["rest", "source"] = "rest"
    """Whether the subset is compared with the rest of the target or with the source."""
    within: str | None = None
    """Restricts the subset and the samples that it is compared with to this class."""


class Proposal(Settings):
    captions: int = Field(25, ge=1)
    """The number of images that are captioned from the subset, and from the comparison set."""
    proposals: int = Field(25, ge=1)
    """The number of differences that the `proposer` is asked for."""


class Ranking(Settings):
    phrases: Annotated[list[Annotated[str, Field(min_length=1)]], OneOrMany] = []
    """Your own phrases for the `ranker` to test."""
    tested: int = Field(200, ge=5)
    """The number of images from the subset, and from the comparison set, on which phrases are
    tested."""


class Describe(Ranking, Comparison, Proposal):
    captioner: HubModel | None = None
    """The model that captions the images, as a Hugging Face name or a folder."""
    proposer: HubModel | None = None
    """The language model that reads the captions and proposes differences, as a Hugging Face name
    or a folder."""
    ranker: HubModel | None = None
    """The image-text model that tests phrases on the images, as a Hugging Face name or a folder."""
    image_size: ImageSize = 224
    """The size at which images are decoded for the `captioner` and the `ranker`."""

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
    """The models that are trained on each shift's source."""
    describe: Describe = Describe()
    """How the selected subset is described."""
    subsets: Annotated[list[Path], OneOrMany] = []
    """Selection files to score the zoo and the `models` on."""

    @model_validator(mode="after")
    def _distinct_file_names(self) -> Self:
        require_distinct("the file names of `subsets`", (file.stem for file in self.subsets))
        return self
