"""Finds, confirms, tests and describes one model's candidates."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import chain, islice

import numpy as np
import pandas as pd

from shortcut_audit.audits.associations import associations
from shortcut_audit.audits.discovery.candidate import Candidate, Population
from shortcut_audit.audits.discovery.config import CandidateSearch
from shortcut_audit.audits.discovery.criteria import (
    FEWEST_TO_SEARCH,
    images_lacking,
    is_a_source,
    is_label_correlated,
)
from shortcut_audit.audits.discovery.descriptions import description, is_local, pictures
from shortcut_audit.audits.discovery.evidence import FEWEST_GROUPS
from shortcut_audit.audits.discovery.extraction import MeasurementExtractor
from shortcut_audit.audits.discovery.intervention import (
    BUDGET_RANGE,
    EditResult,
    Intervention,
    edit_budgets,
)
from shortcut_audit.audits.discovery.keys import checksums_of, key_of, named
from shortcut_audit.audits.discovery.nuisance import NuisanceTests
from shortcut_audit.audits.discovery.results import (
    CANDIDATE_COLUMNS,
    EDITED,
    MEMBER_COLUMNS,
    OBSERVED,
    SUMMARY_KEYS,
    UNCONFIRMED,
    Discoveries,
)
from shortcut_audit.audits.discovery.search import FactorSearch
from shortcut_audit.audits.outcomes import outcomes_of
from shortcut_audit.core.metrics import Integers, Mask
from shortcut_audit.core.summaries import Row, summary_table, typed_table
from shortcut_audit.data.cohort import Cohort
from shortcut_audit.data.conditions import Condition
from shortcut_audit.data.discovered import ACQUISITION, candidate_name
from shortcut_audit.data.samples import tested
from shortcut_audit.edits.masks import Masks
from shortcut_audit.models.forward_pass import ForwardPass, NetworkClassifier
from shortcut_audit.models.torch_classifier import TorchClassifier, new_classifier

# The search's cost grows with the square of its images, so all beyond these serve to confirm.
MOST_SEARCHED = 2000
# A million embeddings would not fit in memory many times, and this many settle any candidate.
MOST_EMBEDDINGS = 40_000
# An embedding may spread a source over many values, none of which follows the score much.
COMPONENTS = 8
# Correlations from which two candidates are one: of their strengths, and of their members.
SAME_STRENGTHS = 0.9
SAME_MEMBERS = 0.75
# From these on, they count as one problem.
OVERLAPPING_STRENGTHS = 0.6
OVERLAPPING = 0.4


def run(cohort: Cohort, classifier: NetworkClassifier, settings: CandidateSearch) -> Discoveries:
    return Discoverer(cohort, classifier, settings).discover()


class Discoverer:
    """Searches the pass over the test images, and then shows the model a few edited ones."""

    def __init__(
        self, cohort: Cohort, classifier: NetworkClassifier, settings: CandidateSearch
    ) -> None:
        self.extractor = MeasurementExtractor(classifier.network, _encoder(classifier, settings))
        self.forward_pass: ForwardPass | None = classifier.forward_pass
        # The rows of further test images, which are only placed in the candidates.
        self.rest, embeddings = cohort.test_rows[:0], self.extractor.embeddings
        if embeddings is not None and len(cohort.test_rows) > MOST_EMBEDDINGS:
            shuffled = np.random.default_rng(settings.seed).permutation(cohort.test_rows)
            self.rest, self.forward_pass = np.sort(shuffled[MOST_EMBEDDINGS:]), None
            split = cohort.samples["split"].mask(cohort.samples.index.isin(self.rest), "unused")
            cohort = replace(cohort, samples=cohort.samples.assign(split=split))
        self.cohort, self.classifier, self.settings = cohort, classifier, settings
        rows = cohort.test_rows
        self.samples = cohort.samples.assign(group_id=cohort.groups).iloc[rows]
        self._condition = Condition(classifier.images, rows)
        self._checksums = checksums_of(cohort.images if embeddings is None else embeddings, rows)
        # The candidates of one outcome share their tests, which fit the looks once.
        self._tests: dict[int, NuisanceTests] = {}

    def discover(self) -> Discoveries:
        random, labelled = np.random.default_rng(self.settings.seed), tested(self.samples)
        is_enough = not images_lacking(labelled, FEWEST_TO_SEARCH)
        candidates = self._candidates(self._population(random)) if is_enough else []
        rows, estimates, examples = list[Row](), list[Row](), dict[str, np.ndarray]()
        budgets = edit_budgets(len(self.samples), (each.is_suspect for each in candidates))
        given = named(candidates, self._checksums, self.settings.names)
        names = [candidate_name(given.get(n, n + 1)) for n in range(len(candidates))]
        showable = self.cohort.is_showable[self.samples.index]
        for number, (candidate, budget) in enumerate(zip(candidates, budgets, strict=True)):
            name, result = names[number], None
            keys = {"model": self.classifier.name, "candidate": name}
            # Only an edit can settle a source, which matters until one has shown a shortcut.
            if is_a_source(candidate.estimates) and not any(map(self._has_moved, rows)):
                budget = max(budget, BUDGET_RANGE[0])
            if budget and candidate.is_confirmed and self.extractor.embeddings is None:
                intervention = Intervention(candidate, self.extractor, self._condition, random)
                result = intervention.run(budget)
            shown = dict(pictures(candidate, self._condition, showable, random))
            measured = [*candidate.estimates.values(), *([result.strength] if result else [])]
            if result and result.is_valid:
                measured.append(result.change)
                if showable.all():  # An edit may take its pixels from any image.
                    shown |= {"before": result.before, "after": result.after}
            earlier = dict(zip(names[:number], candidates, strict=False))
            rows.append(keys | self._row(candidate, result, earlier))
            estimates += (estimate.to_row() | keys for estimate in measured)
            examples |= {f"{name}-{kind}": array for kind, array in shown.items()}
        placed = pd.concat(self._members(candidates, names), ignore_index=True) if names else []
        table, members = typed_table(rows, CANDIDATE_COLUMNS), typed_table(placed, MEMBER_COLUMNS)
        summary = summary_table(estimates, SUMMARY_KEYS)
        return Discoveries(table, members, summary, examples, labelled[["group_id"]])

    def _population(self, random: np.random.Generator) -> Population:
        measurements = self.extractor(self._condition, self.forward_pass)
        known = self.samples, self.classifier.tasks(self.cohort), measurements.probabilities
        outcomes = list(outcomes_of(*known, self.settings))
        groups = pd.factorize(self.samples["group_id"])[0]
        held_out = _held_out(groups, random)
        return Population(measurements, outcomes, groups, held_out, self.settings.seed)

    def _candidates(self, population: Population) -> list[Candidate]:
        kept, searched = list[Candidate](), ~population.held_out
        features, scores = population.features[searched], population.scores[searched]
        families, groups = population.measurements.families, population.groups[searched]
        components = 0 if self.extractor.embeddings is None else COMPONENTS
        search = FactorSearch(features, families, scores, groups, components)
        sides = np.column_stack([outcome.sides[searched] for outcome in population.outcomes])
        strongest, wanted = search.strongest(), self.settings.candidates
        first = islice(strongest, (wanted + 1) // 2)
        for factor in chain(first, search.least_explained(sides), strongest):
            candidate = Candidate(population, factor, wanted, self.settings.limits.auc)
            cells = candidate.present[searched], ~candidate.present[searched]
            has_both = all(len(set(groups[cell])) >= FEWEST_GROUPS for cell in cells)
            if has_both and not any(_is_same(candidate, other) for other in kept):
                kept.append(candidate.oriented())
            if len(kept) == wanted:
                break
        return sorted(kept, key=lambda candidate: candidate.priority, reverse=True)

    def _row(
        self, candidate: Candidate, result: EditResult | None, earlier: Mapping[str, Candidate]
    ) -> Row:
        effect, evidence = candidate.estimates["difference"], {"evidence": OBSERVED}
        if not candidate.is_confirmed:
            evidence = {"evidence": UNCONFIRMED}
        elif result and result.is_valid:
            effect, evidence = result.change, {"evidence": EDITED, "edit": result.edit}
        masks, groups = Masks(self.cohort.masks, self.extractor.zooms), candidate.population.groups
        new = NuisanceTests(self.cohort, masks, candidate.outcome.sides, groups)
        tests = self._tests.setdefault(candidate.factor.column, new)
        nuisance, is_correlated = tests.kind(candidate), is_label_correlated(candidate.estimates)
        overlaps = next((name for name, own in earlier.items() if _overlap(candidate, own)), None)
        may_be_a_look = nuisance or (candidate.is_confirmed and is_correlated)
        if not overlaps and may_be_a_look and tests.likeness_to_looks(candidate) >= OVERLAPPING:
            overlaps = ACQUISITION
        rows = self.cohort.test_rows
        levels = {name: self.cohort.levels(name)[rows] for name in self.cohort.attributes}
        return {
            **{"rank": len(earlier) + 1, "description": description(candidate)},
            **effect.to_row(),
            **evidence,
            **{"p_adjusted": candidate.p_adjusted, "p_label": candidate.p_label},
            **{"share": candidate.members.mean(), "overlaps": overlaps},
            "is_suspect": bool(nuisance) or (candidate.is_confirmed and candidate.is_suspect),
            "nuisance": nuisance,
            "is_local": bool(candidate.population.measurements.words) and is_local(candidate),
            # Otherwise an edit takes away what the members show.
            "is_added": candidate.sign > 0,
            "key": key_of(candidate, self._checksums, np.random.default_rng(self.settings.seed)),
            **candidate.outcome.keys,
            **associations(candidate.members, levels),
        }

    def _has_moved(self, row: Row) -> bool:
        return row["evidence"] == EDITED and row["low"] > self.settings.limits.reliance

    def _members(self, candidates: list[Candidate], names: list[str]) -> Iterator[pd.DataFrame]:
        population, rest = candidates[0].population, self.rest
        weights = np.column_stack([own.factor.weights for own in candidates])
        blocks = np.split(rest, range(MOST_EMBEDDINGS, len(rest), MOST_EMBEDDINGS))
        further = (Condition(self.classifier.images, own) for own in blocks if len(own))
        strengths = [np.column_stack([own.strengths for own in candidates])]
        strengths += (population.scaler(self.extractor(own).table) @ weights for own in further)
        listed = self.cohort.samples[["sample_id"]].iloc[np.r_[self.samples.index, rest]]
        held_out = np.r_[population.held_out, np.ones(len(rest), bool)]
        for name, candidate, own in zip(names, candidates, np.vstack(strengths).T, strict=True):
            factor = candidate.factor
            yield listed.assign(
                score=candidate.sign * (own - factor.cut),
                member=(own >= factor.cut) == factor.raises,
                held_out=held_out,
                model=self.classifier.name,
                candidate=name,
            )


def _encoder(classifier: NetworkClassifier, settings: CandidateSearch) -> TorchClassifier | None:
    if not (settings.encoder and len(classifier.images)):
        return None
    _, channels, _, side = classifier.images.shape
    shape = channels, *[settings.encoder.size_in(side)] * 2
    encoder = new_classifier(settings.encoder, "ab", shape, 0, *settings.weights)
    return encoder.to(classifier.network.device)


def _held_out(groups: Integers, random: np.random.Generator) -> Mask:
    """Groups join the search in a random order, up to half of them and half of the images."""
    sizes, room = np.bincount(groups), min(len(groups) // 2, MOST_SEARCHED)
    held_out = np.ones(len(sizes), bool)
    for group in random.permutation(len(sizes))[: (len(sizes) + 1) // 2]:
        if sizes[group] <= room:
            held_out[group], room = False, room - sizes[group]
    return held_out[groups]


def _is_same(first: Candidate, second: Candidate) -> bool:
    strengths, members = _correlations(first, second)
    return strengths >= SAME_STRENGTHS or members >= SAME_MEMBERS


def _overlap(first: Candidate, second: Candidate) -> bool:
    strengths, members = _correlations(first, second)
    return strengths >= OVERLAPPING_STRENGTHS or members >= OVERLAPPING


def _correlations(first: Candidate, second: Candidate) -> list[float]:
    pairs = (first.strengths, second.strengths), (first.members, second.members)
    return [abs(np.corrcoef(*pair)[0, 1]) for pair in pairs]
