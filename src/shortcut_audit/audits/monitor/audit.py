"""Decides which model is watched, and finds the tables of its stream."""

from pathlib import Path

from shortcut_audit.audits.audit import Audit, Layout
from shortcut_audit.audits.monitor.config import Monitor, Plan, Watch
from shortcut_audit.core.errors import listing, suggestion
from shortcut_audit.core.seeds import seed_for
from shortcut_audit.models.external.config import ExternalModel

# Spreadsheet programs and half-finished copies leave files whose names start so.
NO_TABLES = (".", "~")
EMBEDDINGS = ".npy"


class MonitorAudit(Audit[Monitor]):
    """Raises an alarm when a deployed model's scores or inputs leave those of its test images."""

    config = Monitor
    brings = ("review",)
    judges_models = True
    needs_images = False
    needs_training_split = False

    @property
    def is_asked_for(self) -> bool:
        return self.study.monitor is not None

    @property
    def missing_requirement(self) -> str | None:
        lacking = "needs a folder of tables, as in `monitor: {stream: incoming}`."
        return super().missing_requirement or (None if self.settings.stream else lacking)

    def validate(self) -> None:
        if not self.is_asked_for:
            return
        self.require_possible()
        settings, names = self.settings, [model.name for model in self.study.external]
        if settings.model not in names and (settings.model or len(names) != 1):
            raise ValueError(
                "give the external model that is deployed as monitor.model. The study has "
                f"{listing(names) or 'none'}."
            )
        if settings.site and settings.site not in (known := list(self.study.dataset.attributes)):
            raise ValueError(
                f"monitor.site is {settings.site!r}, which is not among dataset.attributes."
                f"{suggestion(settings.site, known)}"
            )
        if not self.deliveries:
            raise ValueError(f"monitor.stream, {settings.stream}, is no folder with tables.")

    @property
    def model(self) -> ExternalModel:
        models = self.study.external
        return next((own for own in models if own.name == self.settings.model), models[0])

    @property
    def deliveries(self) -> dict[str, Path]:
        """The stream's tables, each under a key that is safe as a file's name."""
        found = sorted(self.settings.stream.expanduser().glob("*")) if self.settings.stream else []
        tables = (file for file in found if file.is_file() and not file.name.startswith(NO_TABLES))
        return {f"{seed_for(own.name):x}": own for own in tables if own.suffix != EMBEDDINGS}

    def embeddings_of(self, table: Path) -> Path | None:
        """A head's embeddings lie beside each table, under its name."""
        name = table.name.partition(".")[0] + EMBEDDINGS
        return table.with_name(name) if self.model.embeddings else None

    @property
    def files(self) -> dict[Path, str]:
        tables = list(self.deliveries.values())
        beside = filter(None, map(self.embeddings_of, tables))
        return dict.fromkeys([*tables, *beside], "monitor.stream")

    @property
    def plan(self) -> Plan:
        return self.study.part(Plan, model=self.model.name, settings=self.settings.part(Watch))

    @property
    def layout(self) -> Layout:
        tables = {table: f"monitor/{table}.parquet" for table in ("periods", "worklist")}
        return tables | {"current": "monitor/current"}


AUDIT = MonitorAudit
