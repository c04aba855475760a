"""Opens each model for `check`. torch is imported only for the models that need it."""

import logging
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from shortcut_audit.audits.registry import checks_of
from shortcut_audit.core.errors import AuditError, problems_in
from shortcut_audit.data.samples import tested
from shortcut_audit.edits.decals import decal_of
from shortcut_audit.models.config import Network
from shortcut_audit.models.external.config import ExternalModel
from shortcut_audit.models.external.tables import IncompleteError, verified_table
from shortcut_audit.study.schema import Study

log = logging.getLogger(__name__)


def model_problems(study: Study, samples: pd.DataFrame) -> list[str]:
    problems: list[str] = []
    for model in study.external:
        with problems_in(problems):
            (_try_table if model.form == "table" else _try_network)(model, study, samples)
    for network in study.networks:
        if network.weights_file:
            with problems_in(problems):
                _try_weights(network, study.dataset.image_size)
    return problems


def _try_table(model: ExternalModel, study: Study, samples: pd.DataFrame) -> None:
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


def _try_network(model: ExternalModel, study: Study, samples: pd.DataFrame) -> None:
    from shortcut_audit.models.external.dry_run import tried

    classifier, images = tried(model, samples, study.dataset)
    for marker in study.shortcut.markers:
        decal_of(marker, classifier.description.size)
    for audit in study.planned:
        if try_model := checks_of(audit.name).try_model:
            try_model(audit, model.name, classifier, images)


def _try_weights(network: Network, image_size: int) -> None:
    from shortcut_audit.models.architectures import fetch_weights, pretrained_network

    with TemporaryDirectory() as folder:
        fetch_weights(network, file := Path(folder, "weights.safetensors"))
        pretrained_network(network, file, 2, network.size_in(image_size))


def edit_problems(study: Study) -> list[str]:
    """Each of the user's edits is tried on noise, before a model is trained for it."""
    if not study.edits:
        return []
    import torch

    from shortcut_audit.edits.perturbations import CustomEdit

    problems, side = list[str](), study.dataset.image_size
    for name, function in study.edits.items():
        with problems_in(problems):
            edit, failures = CustomEdit(name, function, study.seed), list[str]()
            # The images' channels are not known before they are decoded.
            for channels in (1, 3):
                with problems_in(failures):
                    edit(torch.rand(2, channels, side, side), np.arange(2))
            problems += failures[1:]
    return problems
