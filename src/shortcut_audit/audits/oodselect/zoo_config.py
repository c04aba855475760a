"""Settings of a zoo: a population of models, trained on a shift's source."""

import re
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from shortcut_audit.core.settings import OneOrMany, Settings
from shortcut_audit.models.config import Network
from shortcut_audit.models.hub.fetching import HubModel, file_key


def _leading_word(name: str) -> str:
    return re.split(r"[^A-Za-z]", name.rstrip("/").rpartition("/")[2])[0].lower() or name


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
        return file_key(self.arch, identity + "frozen" * self.frozen)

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


class Zoo(Schedule):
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
    def schedule(self) -> Schedule:
        return self.part(Schedule)

    @property
    def shards(self) -> list[list[int]]:
        """Lists each job's run numbers. The last job is full too, so growing repeats no run."""
        size = self.runs_per_job
        return [list(range(first, first + size)) for first in range(0, self.runs, size)]
