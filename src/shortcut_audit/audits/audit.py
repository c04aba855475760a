"""What a study has to know of an audit to plan it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar, Generic, TypeVar

from shortcut_audit.core.settings import Settings
from shortcut_audit.models.config import Network

if TYPE_CHECKING:
    from shortcut_audit.study.schema import Study

Config = TypeVar("Config", bound=Settings)
# Paths within a study's results, nested like the value that they hold. See core/storage.py.
Layout = str | Sequence["Layout"] | Mapping[str, "Layout"]

NEEDS_A_SHIFT = (
    "needs a shift. Add one, such as `shifts: [{attribute: site, source: [A], target: [B]}]`."
)
NEEDS_IMAGES = "needs images, and the dataset is text. Only 'oodselect' works on text."
NEEDS_MASKS = "needs masks or boxes: `masks` from Python, or `dataset.anatomy` in a study."
NEEDS_A_GENERATOR = "needs a generator, and the study has none."
NEEDS_A_NETWORK = (
    "shows a model new images, which a table of predictions or of embeddings cannot score."
)
NEEDS_FLAT_IMAGES = (
    "needs a model of one 2D image. Generators and the networks that are trained here take no "
    "volumes, views, embeddings or further inputs."
)
# The outputs of an audit whose result is a `Judged`.
JUDGED = ("summary.parquet", "findings.parquet", "unexamined.parquet")


@dataclass(frozen=True)
class Audit(Generic[Config]):
    """One audit within one study."""

    name: str
    study: "Study"
    settings: Config

    config: ClassVar[type[Settings]]
    # The audit's name in the report's list of what was not examined. None leaves it off the list.
    title: ClassVar[str | None] = None
    # A sentence that names the authors of the audit's method.
    credit: ClassVar[str | None] = None
    # Whether no model can pass without this audit. Its section then leads the report.
    is_decisive: ClassVar[bool] = False
    needs_images: ClassVar[bool] = True
    # Whether it trains networks of its own, which take one flat image and one label.
    needs_training_split: ClassVar[bool] = True
    # Whether it reads any images that there are without needing them, and whether it reads masks.
    reads_images: ClassVar[bool] = False
    reads_masks: ClassVar[bool] = False
    # Whether one of its findings can fail a model.
    judges_models: ClassVar[bool] = False
    uses_markers: ClassVar[bool] = False

    @property
    def is_asked_for(self) -> bool:
        return self.is_default if self.study.audits is None else self.name in self.study.audits

    @property
    def is_default(self) -> bool:
        has_key = getattr(self.study, self.name, True) is not None
        return has_key and not self.study.dataset.is_table_alone

    @property
    def brings(self) -> tuple[str, ...]:
        """The audits that are never left out where this one runs."""
        return ()

    @property
    def missing_requirement(self) -> str | None:
        """What the study would have to declare. Asking for the audit without it is an error."""
        return NEEDS_IMAGES if self.study.dataset.is_text else None

    @property
    def skip_reason(self) -> str | None:
        """Why the study's models or data cannot support the audit, which is then skipped."""
        if self.missing_requirement or not self.needs_training_split:
            return self.missing_requirement
        if self.study.has_cases:
            return NEEDS_FLAT_IMAGES
        if self.study.dataset.tasks:
            return "works on one label, and the study has several tasks."
        if self.model_skip_reason:
            return self.model_skip_reason
        if self.study.dataset.split.all_test:
            return "trains networks of its own, and the study declares all images to be test data."
        return None

    @property
    def model_skip_reason(self) -> str | None:
        """What the study's models or generators lack."""
        return None

    def validate(self) -> None:
        """Raises ValueError if the audit's settings do not fit the rest of the study."""

    def require_possible(self) -> None:
        """Raises ValueError if the audit cannot run."""
        if self.skip_reason:
            raise ValueError(f"the audit {self.name!r} {self.skip_reason}")

    @property
    def networks(self) -> list[Network]:
        """The networks that the audit's settings name, whose weights may have to be fetched."""
        return []

    @property
    def hub_models(self) -> list[str]:
        return []

    @property
    def extras(self) -> list[str]:
        """The package's extras that the audit needs."""
        return []

    @property
    def layout(self) -> Layout:
        """Where the results lie that the audit's checks and its section read."""
        raise NotImplementedError

    @property
    def result_files(self) -> list[str]:
        return files_in(self.layout)

    @property
    def files(self) -> dict[Path, str]:
        """The files that the audit's settings name, each with its key."""
        return {}


class ModelAudit(Audit[Config]):
    """An audit that needs no training, and so runs from Python as it does in a study.

    Its `run` examines one model. A study saves the fields of each result in `<audit>/<model>/`.
    """

    judges_models = True
    needs_training_split = False
    # The file or folder for each field of the result.
    outputs: ClassVar[tuple[str, ...]]
    # The tables that a study also joins over all models, as `<audit>/<table>.parquet`.
    joined: ClassVar[tuple[str, ...]] = ()
    # The name of its rule in a study. The default is `run_<audit>`.
    rule: ClassVar[str | None] = None

    @property
    def skip_reason(self) -> str | None:
        return super().skip_reason or (None if self.models else NEEDS_A_NETWORK)

    @property
    def models(self) -> list[str]:
        """The models that it examines. One that needs images examines no table of predictions."""
        audited = self.study.audited.items()
        return [
            name for name, own in audited if not self.needs_images or own in self.study.runnable
        ]

    def run_settings(self, model: str) -> Settings:
        """What `run` gets as its `settings`. A change in them makes a study run it again."""
        return self.settings

    def layout_of(self, model: str) -> dict[str, Layout]:
        return {Path(file).stem: f"{self.name}/{model}/{file}" for file in self.outputs}

    @property
    def layout(self) -> Layout:
        return {model: self.layout_of(model) for model in self.models}

    @property
    def result_files(self) -> list[str]:
        return [*super().result_files, *(f"{self.name}/{table}.parquet" for table in self.joined)]


def store_of(intervention: str, generator: str) -> str:
    """Where a generator's images for an intervention lie. Several audits read them."""
    return f"counterfactuals/{intervention}/generated/{generator}"


def files_in(layout: Layout) -> list[str]:
    if isinstance(layout, str):
        return [layout]
    parts = layout.values() if isinstance(layout, Mapping) else layout
    return [file for part in parts for file in files_in(part)]
