"""Settings of OODSelect's search, and of the description of its subset."""

from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from shortcut_audit.audits.oodselect.zoo_config import Zoo
from shortcut_audit.core.settings import ImageSize, OneOrMany, Settings, require_distinct
from shortcut_audit.models.hub.fetching import HubModel

Loss = Literal["r", "r2"]


class Search(Settings):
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


class Describe(Comparison, Proposal):
    captioner: HubModel | None = None
    """The model that captions the images, as a Hugging Face name or a folder."""
    proposer: HubModel | None = None
    """The language model that reads the captions and proposes differences, as a Hugging Face name
    or a folder."""
    ranker: HubModel | None = None
    """The image-text model that tests phrases on the images, as a Hugging Face name or a folder."""
    phrases: Annotated[list[Annotated[str, Field(min_length=1)]], OneOrMany] = []
    """Your own phrases for the `ranker` to test."""
    tested: int = Field(200, ge=5)
    """The number of images from the subset, and from the comparison set, on which phrases are
    tested."""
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

    @property
    def comparison(self) -> Comparison:
        return self.part(Comparison)

    @property
    def proposal(self) -> Proposal | None:
        return self.part(Proposal) if self.proposer else None


class OODSelect(Search):
    zoo: Zoo = Zoo()
    """The models that are trained on each shift's source."""
    describe: Describe = Describe()
    """How the selected subset is described."""
    subsets: Annotated[list[Path], OneOrMany] = []
    """Selection files to score the zoo and the `models` on."""

    @model_validator(mode="after")
    def _distinct_file_names(self) -> Self:
        require_distinct("the file names of `subsets`", (file.stem for file in self.subsets))
        return self

    @property
    def search(self) -> Search:
        return self.part(Search)
