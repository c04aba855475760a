"""Runs a model on images, and measures them in the same pass."""

from collections.abc import Iterator

import torch
from torch import Tensor
from torch.nn.functional import interpolate

from shortcut_audit.audits.discovery.activations import Activations
from shortcut_audit.audits.discovery.measurements import Features, Measurements
from shortcut_audit.audits.discovery.statistics import image_statistics
from shortcut_audit.core.progress import progress
from shortcut_audit.data.conditions import Condition
from shortcut_audit.models.classifier import Classifier
from shortcut_audit.models.feeding import Feed
from shortcut_audit.models.prediction import probabilities_of


class Meter:
    """Every call measures the same features, so that edited images compare with real ones."""

    def __init__(self, classifier: Classifier, encoder: Classifier | None = None) -> None:
        self.device = classifier.device
        self._classifier, self._encoder = classifier.eval(), encoder and encoder.eval()
        self._activations: dict[Classifier, Activations] = {}

    @torch.no_grad()
    def __call__(self, condition: Condition) -> Measurements:
        classifier, encoder = self._classifier, self._encoder
        logits, activations = self._run(classifier, self._batches(classifier.shown(condition)))
        if encoder:
            size = encoder.description.size
            resized = (
                interpolate(batch, size, mode="bilinear", antialias=True)
                for batch in self._batches(condition)
            )
            activations = Features.joined([activations, self._run(encoder, resized)[1]])
        statistics, words = zip(*map(image_statistics, self._batches(condition)), strict=True)
        probabilities = probabilities_of(classifier, logits)
        return Measurements(probabilities, Features.stacked(statistics), words[0], activations)

    def _run(self, network: Classifier, batches: Iterator[Tensor]) -> tuple[Tensor, Features]:
        results = []
        for batch in batches:
            if network not in self._activations:
                self._activations[network] = Activations(network, batch)
            results.append(self._activations[network](batch))
        logits, features = zip(*results, strict=True)
        return torch.cat(logits).cpu(), Features.stacked(features)

    def _batches(self, condition: Condition) -> Iterator[Tensor]:
        blocks = list(condition.in_order())
        feed = Feed(condition, iter(blocks), self.device)
        return (batch for batch, _ in progress(feed, len(blocks), "measuring batches"))
