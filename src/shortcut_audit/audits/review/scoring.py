"""The one pass of a model over the test images, for a study and for `audit`."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from shortcut_audit.audits.review.sampling import PROBED_IMAGES, sampled_rows
from shortcut_audit.core.predictions import predictions_table
from shortcut_audit.data.conditions import Condition
from shortcut_audit.data.samples import has_label
from shortcut_audit.models.classifier import TorchClassifier
from shortcut_audit.models.prediction import probabilities_of
from shortcut_audit.models.reading import Reader, Reading


def read_tested(
    classifier: TorchClassifier, samples: pd.DataFrame, images: NDArray[np.uint8]
) -> Reading:
    """Reads all test images, with or without a label, and embeds those that the probes use."""
    rows = samples.index[samples["split"] == "test"]
    probed = rows.get_indexer(sampled_rows(samples, PROBED_IMAGES).index)
    return Reader(classifier)(Condition(images, rows.to_numpy()), probed)


def clean_predictions(
    classifier: TorchClassifier, samples: pd.DataFrame, reading: Reading
) -> pd.DataFrame:
    rows = samples[samples["split"] == "test"]
    return predictions_table(rows, probabilities_of(classifier, reading.outputs))[has_label(rows)]
