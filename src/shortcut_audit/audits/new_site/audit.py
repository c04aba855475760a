"""Decides for which sites a model's performance is estimated."""

from pathlib import Path

from shortcut_audit.audits.audit import NEEDS_A_SHIFT, Audit, Layout
from shortcut_audit.audits.new_site.config import NewSite, Site
from shortcut_audit.core.errors import listing, suggestion
from shortcut_audit.core.text import value_key
from shortcut_audit.data.config.shifts import file_name


class NewSiteAudit(Audit[NewSite]):
    """Estimates the rates at each target that lacks labels, and says what to label there."""

    config = NewSite
    judges_models = True
    credit = (
        "The estimate for a new site builds on Roschewitz et al. (Nature Communications, 2023)."
    )
    needs_images = False
    needs_training_split = False
    is_default = True

    @property
    def missing_requirement(self) -> str | None:
        return super().missing_requirement or (None if self.sites else NEEDS_A_SHIFT)

    @property
    def sites(self) -> dict[str, Site]:
        """Returns the shifts' targets, and those of `requirements` that no shift has."""
        shifts = self.study.shifts
        sites = [Site(key=s.key, **s.model_dump(exclude={"name"})) for s in shifts]
        known = {(s.attribute, *map(value_key, s.target)) for s in shifts}
        sites += [
            Site(key=file_name(f"{name}-{value}"), attribute=name, target=[value])
            for name, values in self.study.requirements.target.items()
            for value in values
            if (name, value_key(value)) not in known
        ]
        return {site.key: site for site in sites}

    @property
    def titles(self) -> dict[str, str]:
        return {key: site.title for key, site in self.sites.items()}

    def validate(self) -> None:
        names = [name for site in self.sites.values() for name in site.names]
        for name in self.settings.prevalence_at:
            if value_key(name) not in map(value_key, names):
                raise ValueError(
                    f"new_site.prevalence_at names {name!r}.{suggestion(name, names)} The "
                    f"study's targets are {listing(names)}."
                )
        if self.settings != NewSite():
            self.require_possible()

    @property
    def files(self) -> dict[Path, str]:
        return {self.settings.labels: "new_site.labels"} if self.settings.labels else {}

    @property
    def layout(self) -> Layout:
        tables = "summary", "changes", "worklist", "histogram", "prevalences"
        return {table: f"new_site/{table}.parquet" for table in tables}


AUDIT = NewSiteAudit
