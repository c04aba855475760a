"""Settings of OODSelect's search, and of the description of its subset."""

from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from shortcut_audit.audits.oodselect.zoo_config import Zoo
from shortcut_audit.core.settings import ImageSize, OneOrMany, Settings, require_distinct
from shortcut_audit.models.hub.names import HubModel

Loss = Literal["r", "r2"]


class Search(Settings):
    sizes: Annotated[list[Annotated[int, Field(ge=2)]], OneOrMany] | None = None
    """Of the subsets, in samples. By default 5, 10, 25, 50 and 75% of the pool."""
    loss: Loss = "r"
    """`r` seeks an inverse correlation, and `r2` none."""
    trials: int = Field(4, ge=1)
    """Optuna's, for each size."""
    steps: int = Field(30, ge=1)
    """The solver's, in a trial."""
    permutations: int = Field(19, ge=0)
    """Repeats of the search for the null."""
    controls: int = Field(8, ge=3)
    """Repeats of the search on held-out source samples, which a shift has to exceed."""
    split_by: Literal["run", "family"] = "run"
    """What the test models differ in."""
    keep_class_shares: bool = False
    """Gives each subset the pool's mix of classes."""


class Comparison(Settings):
    """Which subset is described, and what it is held against."""

    size: int | None = None
    """Which of the `sizes` is described. By default, the best on the tuning models."""
    against: Literal["rest", "source"] = "rest"
    """The rest of the target, or the source."""
    within: str | None = None
    """A class to which both sets are kept."""


class Proposal(Settings):
    captions: int = Field(25, ge=1)
    """Images captioned from each set."""
    proposals: int = Field(25, ge=1)
    """Differences asked for."""


class Describe(Comparison, Proposal):
    captioner: HubModel | None = None
    """A Hugging Face name or a folder, as the next two are."""
    proposer: HubModel | None = None
    """Reads the captions, and proposes differences."""
    ranker: HubModel | None = None
    """Tests phrases on the images."""
    phrases: Annotated[list[Annotated[str, Field(min_length=1)]], OneOrMany] = []
    """Your own, for the ranker."""
    tested: int = Field(200, ge=5)
    """Images from each set on which phrases are tested."""
    image_size: ImageSize = 224
    """At which they are decoded for these models."""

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
    """What is said about the subset."""
    subsets: Annotated[list[Path], OneOrMany] = []
    """Selection files to score the zoo and the `models` on."""

    @model_validator(mode="after")
    def _named_apart(self) -> Self:
        require_distinct("the file names of `subsets`", (file.stem for file in self.subsets))
        return self

    @property
    def search(self) -> Search:
        return self.part(Search)
