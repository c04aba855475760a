"""The sampler's runs, and the networks that read them."""

from typing import Literal, NamedTuple

from shortcut_audit.audits.explanations.config import Cell

Method = Literal["guided", "untrained", "unguided"]


class ClassifierKey(NamedTuple):
    """A classifier. An untrained one has the architecture of the model that it names."""

    model: str
    inject_p: float = 0
    untrained: bool = False

    @property
    def key(self) -> str:
        return f"{self.model}.{'untrained' if self.untrained else f'p{self.inject_p:g}'}"


class Run(NamedTuple):
    """Without a subject, it is unguided."""

    subject: ClassifierKey | None
    cell: Cell

    @property
    def method(self) -> Method:
        return (
            "unguided" if not self.subject else "untrained" if self.subject.untrained else "guided"
        )

    @property
    def key(self) -> str:
        words = ["unguided"]
        if self.subject:
            cone, x0 = ("" if switch else "no-" for switch in self.cell[:2])
            words = [self.subject.key, f"{cone}cone", f"{x0}x0"]
        return ".".join(words + ["masked"] * self.cell.masked)


class Plan(NamedTuple):
    subjects: list[ClassifierKey]
    oracles: list[ClassifierKey]
    cells: list[Cell]

    def runs_of(self, subject: ClassifierKey) -> list[Run]:
        """Its own, and then their controls."""
        twin = ClassifierKey(subject.model, untrained=True)
        runs = [Run(steering, cell) for steering in (subject, twin) for cell in self.cells]
        plain = [Run(None, Cell(False, False, cell.masked)) for cell in self.cells]
        return list(dict.fromkeys([*runs, *plain]))

    def oracles_of(self, subject: ClassifierKey) -> list[ClassifierKey]:
        return [oracle for oracle in self.oracles if oracle.model != subject.model]

    @property
    def runs(self) -> list[Run]:
        return list(dict.fromkeys(run for own in self.subjects for run in self.runs_of(own)))

    @property
    def readings(self) -> dict[ClassifierKey, list[Run]]:
        """A run is read by the oracles and by what steered it; an unguided one by each subject."""
        readings: dict[ClassifierKey, list[Run]] = {}
        for subject in self.subjects:
            for run in self.runs_of(subject):
                for reader in (run.subject or subject, *self.oracles_of(subject)):
                    if run not in readings.setdefault(reader, []):
                        readings[reader].append(run)
        return readings
