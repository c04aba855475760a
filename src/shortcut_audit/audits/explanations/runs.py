"""The sampler's runs, and the networks that classify their images."""

from typing import Literal, NamedTuple

from shortcut_audit.audits.explanations.config import Cell

Method = Literal["guided", "untrained", "unguided"]


class ClassifierKey(NamedTuple):
    """Identifies a classifier. An untrained classifier has the architecture of `model`."""

    model: str
    inject_p: float = 0
    untrained: bool = False

    @property
    def key(self) -> str:
        return f"{self.model}.{'untrained' if self.untrained else f'p{self.inject_p:g}'}"


class Run(NamedTuple):
    """One run of the sampler. A run without a subject is unguided."""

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
        """Lists the runs that the subject guides, and then their controls."""
        twin = ClassifierKey(subject.model, untrained=True)
        runs = [Run(steering, cell) for steering in (subject, twin) for cell in self.cells]
        unguided = [Run(None, Cell(False, False, cell.masked)) for cell in self.cells]
        return list(dict.fromkeys([*runs, *unguided]))

    def oracles_of(self, subject: ClassifierKey) -> list[ClassifierKey]:
        return [oracle for oracle in self.oracles if oracle.model != subject.model]

    @property
    def runs(self) -> list[Run]:
        return list(
            dict.fromkeys(run for subject in self.subjects for run in self.runs_of(subject))
        )

    @property
    def runs_by_classifier(self) -> dict[ClassifierKey, list[Run]]:
        """The runs that each classifier predicts on.

        A run is classified by the oracles and by the classifier that steered it. An unguided run is
        classified by the oracles and by every subject.
        """
        runs_by_classifier: dict[ClassifierKey, list[Run]] = {}
        for subject in self.subjects:
            for run in self.runs_of(subject):
                for classifier in (run.subject or subject, *self.oracles_of(subject)):
                    if run not in runs_by_classifier.setdefault(classifier, []):
                        runs_by_classifier[classifier].append(run)
        return runs_by_classifier
