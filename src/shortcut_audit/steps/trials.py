"""The part of `check` that opens each model. It imports torch only for those that need it."""

import logging
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from shortcut_audit.core.errors import AuditError, problems_in
from shortcut_audit.data.samples import tested
from shortcut_audit.edits.decals import decal_of
from shortcut_audit.models.finished.tables import IncompleteError, verified_table
from shortcut_audit.study.finished import Finished
from shortcut_audit.study.models import Network
from shortcut_audit.study.schema import Study

log = logging.getLogger(__name__)


def model_problems(study: Study, samples: pd.DataFrame) -> list[str]:
    problems: list[str] = []
    for model in study.finished:
        with problems_in(problems):
            (_try_table if model.form == "table" else _try_network)(model, study, samples)
    for network in study.networks:
        if network.weights_file:
            with problems_in(problems):
                _try_weights(network, study.dataset.image_size)
    return problems


def _try_table(model: Finished, study: Study, samples: pd.DataFrame) -> None:
    try:
        rows, *_ = verified_table(model, samples, tested(samples), study.dataset.source)
        log.info("The model %s has scores for %s test images.", model.name, f"{len(rows):,}")
    except IncompleteError as error:
        if study.dataset.split.all_test or study.dataset.columns.split:
            raise
        raise AuditError(
            f"{error} The test images are drawn here. If the table lists a test set of your own, "
            "keep its rows with a filter and set `split: test`, or name dataset.columns.split."
        ) from None


def _try_network(model: Finished, study: Study, samples: pd.DataFrame) -> None:
    from shortcut_audit.data.conditions import Condition
    from shortcut_audit.generators.diffusion.explaining import Steering, View
    from shortcut_audit.models.finished.trial import tried

    classifier, images = tried(model, samples, study.dataset)
    for marker in study.shortcut.markers:
        decal_of(marker, classifier.description.size)
    subjects = study.explaining.subjects_among(study.models)
    if "explanations" in study.planned_audits and model.name in subjects:
        condition = Condition(images, np.arange(2))
        Steering(classifier, View(condition, condition)).require_gradient(model.name)
        classifier.untrained(0)


def _try_weights(network: Network, image_size: int) -> None:
    from shortcut_audit.models.pretrained import fetch_weights, pretrained_network

    with TemporaryDirectory() as folder:
        fetch_weights(network, file := Path(folder, "weights.safetensors"))
        pretrained_network(network, file, 2, network.size_in(image_size))
