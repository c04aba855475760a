"""A model that can be run, and its one pass, which gives all that the audits read of an image."""

from dataclasses import dataclass, fields
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray

from shortcut_audit.core.settings import Device
from shortcut_audit.core.storage import Stored
from shortcut_audit.data.conditions import Condition
from shortcut_audit.data.samples import PROBED_IMAGES, sampled_rows
from shortcut_audit.models.activations import Activations
from shortcut_audit.models.classifier import Classifier
from shortcut_audit.models.devices import resolve_device
from shortcut_audit.models.features import Features, Table
from shortcut_audit.models.feeding import batches_of
from shortcut_audit.models.loading import load_classifier
from shortcut_audit.models.prediction import Filling
from shortcut_audit.models.torch_classifier import TorchClassifier


@dataclass(frozen=True)
class ForwardPass(Stored):
    # As the model gives them, before they are mapped to classes.
    outputs: Table
    # What the last layer receives, for the rows that were asked for.
    embeddings: Table
    # The fields of the layers' `Features`.
    means: Table
    peaks: Table
    places: NDArray[np.uint8]

    @property
    def activations(self) -> Features:
        return Features(self.means, self.peaks, self.places)


class FeatureExtractor:
    """Every call reads the same layers, so that edited images compare with real ones."""

    def __init__(self, classifier: TorchClassifier) -> None:
        self.classifier = classifier.eval()
        self._activations: Activations | None = None

    @torch.no_grad()
    def __call__(
        self, condition: Condition, embedded: NDArray[np.intp] | None = None
    ) -> ForwardPass:
        """Only the positions `embedded` keep their embeddings, which would fill the memory."""
        embedded = np.empty(0, np.intp) if embedded is None else embedded
        is_kept, embeddings = np.isin(np.arange(len(condition)), embedded), Filling(len(embedded))
        outputs, *activations = (Filling(len(condition)) for _ in range(1 + len(fields(Features))))
        for batch in batches_of(self.classifier.shown(condition), self.classifier.device):
            self._activations = self._activations or Activations(self.classifier, batch)
            scores, embedding, features = self._activations(batch)
            embeddings.add(embedding.numpy()[is_kept[outputs.filled :][: len(batch)]])
            outputs.add(scores.numpy())
            for filling, block in zip(activations, vars(features).values(), strict=True):
                filling.add(block)
        kept = embeddings.array[np.searchsorted(np.sort(embedded), embedded)]
        return ForwardPass(outputs.array, kept, *(filling.array for filling in activations))


@dataclass(frozen=True, eq=False, kw_only=True)
class NetworkClassifier(Classifier):
    """A classifier that can score further images."""

    network: TorchClassifier
    # The cohort's images as the network takes them, and its pass over the test images.
    images: NDArray[np.uint8]
    forward_pass: ForwardPass

    @staticmethod
    def from_files(  # type: ignore[override]
        scores: Classifier,
        checkpoint: Path,
        images: NDArray[np.uint8],
        forward_pass: ForwardPass,
        device: Device,
    ) -> "NetworkClassifier":
        network = load_classifier(checkpoint).to(resolve_device(device))
        images = network.cases.canvas if network.cases and network.cases.views else images
        return NetworkClassifier(
            **vars(scores), network=network, images=images, forward_pass=forward_pass
        )


def pass_over_tested(
    network: TorchClassifier, samples: pd.DataFrame, images: NDArray[np.uint8]
) -> ForwardPass:
    """Reads all test images, with or without a label, and embeds those that the probes use."""
    rows = samples.index[samples["split"] == "test"]
    probed = rows.get_indexer(sampled_rows(samples, PROBED_IMAGES).index)
    return FeatureExtractor(network)(Condition(images, rows.to_numpy()), probed)
