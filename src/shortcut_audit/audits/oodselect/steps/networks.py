"""The steps that run a network: they train a zoo, score models, and put a subset into words."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray

from shortcut_audit.audits.oodselect.config import Proposal, Ranking, Schedule
from shortcut_audit.audits.oodselect.description import (
    origins_of,
    phrases_in,
    proposal_rows,
    ranked_phrases,
    request_for,
    unseen_rows,
)
from shortcut_audit.audits.oodselect.objective import Members
from shortcut_audit.audits.oodselect.results import ALL, SELECTED, Selection, chosen_size, refusal
from shortcut_audit.audits.oodselect.runs import DISTANCES, plan_run, source_distances
from shortcut_audit.audits.oodselect.selection_files import subsets_in_pool
from shortcut_audit.core.bootstrap import Bootstrap
from shortcut_audit.core.files import write_array
from shortcut_audit.core.metrics import Floats, decisions
from shortcut_audit.core.predictions import TARGET, predictions_table
from shortcut_audit.core.settings import Device
from shortcut_audit.core.storage import Arrays, PredictionTables
from shortcut_audit.core.summaries import Row, estimate, summary_table
from shortcut_audit.data.conditions import Condition
from shortcut_audit.data.config.dataset import TEXT, Pixels, Source
from shortcut_audit.data.config.shifts import Shift
from shortcut_audit.data.domains import held_out, source_rows
from shortcut_audit.data.images.files import decoded
from shortcut_audit.data.samples import class_names, labelled, labels_of
from shortcut_audit.models.checkpointer import Checkpointer
from shortcut_audit.models.config import Network
from shortcut_audit.models.devices import resolve_device
from shortcut_audit.models.heads import Head, StandardisedFeatures, head_epochs, head_probabilities
from shortcut_audit.models.hub.inference import (
    captions_of,
    numbered_list,
    similarities,
    text_features,
)
from shortcut_audit.models.loading import load_classifier
from shortcut_audit.models.prediction import features_of, predict
from shortcut_audit.models.torch_classifier import new_classifier
from shortcut_audit.models.training import Examples, epochs

SCORE_KEYS = {"shift": "str", "model": "str", "seed": "Int64", "subset": "str"}


@dataclass(frozen=True)
class ModelScores:
    predictions: PredictionTables
    scores: pd.DataFrame


@dataclass(frozen=True)
class ProposedPhrases:
    captions: pd.DataFrame
    proposals: pd.DataFrame


def train_zoo(
    shift: Shift,
    network: Network,
    schedule: Schedule,
    names: list[str],
    seed: int,
    device: Device,
    samples: pd.DataFrame,
    images: NDArray[np.uint8],
    weights: Path | None = None,
) -> Arrays:
    """Trains a shard of a shift's zoo in full, and scores every checkpoint as it is reached."""
    source, pool = held_out(samples, shift)
    scored = Condition(images, pd.concat([source, pool]).index.to_numpy())
    checkpointer = Checkpointer("zoo")  # A killed job repeats only the interrupted run.
    shard: dict[str, torch.Tensor] = checkpointer.notes("made", {})
    for number in checkpointer.steps("runs", len(names)):
        run, outputs = plan_run(name := names[number], network, schedule, seed), []
        classifier = new_classifier(network, class_names(samples), images.shape, run.seed, weights)
        classifier.to(resolve_device(device))
        examples = Examples.of(run.share_of(source_rows(samples, shift)), "train", images)
        for epoch in epochs(classifier, examples, run.training, run.seed):
            outputs.append(predict(classifier, scored))
            checkpointer.log(len(outputs), **{f"train_loss/{name}": epoch.loss})
        shard[name] = torch.from_numpy(np.array(outputs, np.float32))
        if not number:
            features = features_of(classifier, scored).numpy()
            shard[DISTANCES] = torch.from_numpy(source_distances(features, len(source)))
    return {name: values.numpy() for name, values in shard.items()}


def extract_features(
    network: Network,
    seed: int,
    device: Device,
    images: NDArray[np.uint8],
    weights: Path | None = None,
) -> Floats:
    """Returns one frozen backbone's features of every image, for the heads of all shifts."""
    backbone = new_classifier(network, "ab", images.shape, seed, weights).to(resolve_device(device))
    return features_of(backbone, Condition(images, np.arange(len(images)))).numpy()


def encode_texts(max_tokens: int, device: Device, encoder: Path, samples: pd.DataFrame) -> Floats:
    """Returns one frozen encoder's features of every text, for the heads of all shifts."""
    return text_features(encoder, samples[TEXT].tolist(), max_tokens, resolve_device(device))


def train_heads(
    shift: Shift,
    schedule: Schedule,
    names: list[str],
    seed: int,
    device: Device,
    samples: pd.DataFrame,
    features: NDArray[np.float32],
    predictions: Path,
) -> None:
    """Trains a shard of linear heads. With many classes, only one head's outputs fit in memory."""
    trained, heads = labelled(source_rows(samples, shift), "train"), []
    for run in (plan_run(name, None, schedule, seed) for name in names):
        run_samples = run.share_of(trained)
        rows = run_samples.index.to_numpy()
        heads.append(Head(run.seed, run.training, rows, labels_of(run_samples), run.feature_share))
    scaled = StandardisedFeatures(features, trained.index.to_numpy(), resolve_device(device))
    weights = torch.stack([*head_epochs(scaled, heads, len(class_names(samples)))], dim=1)
    source, pool = held_out(samples, shift)
    scored = pd.concat([source, pool]).index.to_numpy()
    for name, head_weights in zip(names, weights, strict=True):
        write_array(head_probabilities(scaled, head_weights, scored), predictions / f"{name}.npy")
    write_array(source_distances(features[scored], len(source)), predictions / f"{DISTANCES}.npy")


def score_subsets(
    shift: Shift,
    runs: list[Row],
    files: list[Path],
    seed: int,
    device: Device,
    samples: pd.DataFrame,
    selection: Selection,
    checkpoints: Sequence[Path],
    images: Sequence[NDArray[np.uint8]],
) -> ModelScores:
    """Scores the study's models on a shift's whole pool, its selected subset, and selection files.

    `checkpoints` and `images` have an entry for each of the `runs`.
    """
    pool, predictions, rows = held_out(samples, shift)[1], {}, []
    subsets = {ALL: np.ones(len(pool), bool), **subsets_in_pool(files, samples, pool)}
    if not refusal(selection.summary):
        chosen = selection.sample_ids(chosen_size(selection.summary))
        subsets[SELECTED] = pool["sample_id"].isin(chosen).to_numpy()
    for run, checkpoint, array in zip(runs, checkpoints, images, strict=True):
        classifier = load_classifier(checkpoint).to(resolve_device(device))
        outputs = predict(classifier, Condition(array, pool.index.to_numpy()))
        predictions[f"{run['model']}/seed-{run['seed']}"] = predictions_table(pool, outputs, TARGET)
        rows += [run | row for row in _accuracies(pool, outputs, subsets, seed)]
    return ModelScores(predictions, summary_table(rows, SCORE_KEYS).assign(shift=shift.key))


def _accuracies(
    pool: pd.DataFrame, probabilities: Floats, subsets: Mapping[str, Members], seed: int
) -> Iterator[Row]:
    correct = decisions(probabilities) == labels_of(pool)
    bootstrap = Bootstrap(pool["group_id"], seed)
    overall = bootstrap.mean(correct, np.arange(len(pool)))
    for name, members in subsets.items():
        accuracy = bootstrap.mean(correct[members], np.flatnonzero(members))
        for metric, replicates in (("accuracy", accuracy), ("accuracy_change", accuracy - overall)):
            yield {"subset": name} | estimate(metric, replicates, int(members.sum()), "it is empty")


def propose_differences(
    proposal: Proposal,
    source: Source,
    pixels: Pixels,
    seed: int,
    device: Device,
    captioner: Path,
    proposer: Path,
    compared: pd.DataFrame,
) -> ProposedPhrases:
    """Captions some images of a subset and of the others, and has a language model compare them."""
    rows, torch_device = proposal_rows(compared, proposal.captions, seed), resolve_device(device)
    texts, phrases = pd.Series(index=rows.index, dtype="str"), []
    if len(rows):
        images = decoded(rows["path"].tolist(), source, pixels)
        texts[:] = captions_of(captioner, images, torch_device)
        sides = texts[rows["_selected"]].tolist(), texts[~rows["_selected"]].tolist()
        request = request_for(*sides, proposal.proposals)
        phrases = phrases_in(numbered_list(proposer, request, proposal.proposals, torch_device))
    return ProposedPhrases(
        rows[["sample_id"]].assign(selected=rows["_selected"], caption=texts),
        pd.DataFrame({"phrase": phrases[: proposal.proposals]}, dtype="str"),
    )


def rank_differences(
    shift: str,
    ranking: Ranking,
    source: Source,
    pixels: Pixels,
    seed: int,
    device: Device,
    ranker: Path,
    compared: pd.DataFrame,
    proposed: ProposedPhrases | None = None,
) -> pd.DataFrame:
    """Tests phrases about a subset on images that their proposer did not see."""
    seen = proposed.captions["sample_id"] if proposed else pd.Series([], dtype="str")
    rows = unseen_rows(compared, seen, ranking.tested)
    origins = origins_of(ranking.phrases, proposed.proposals["phrase"].tolist() if proposed else [])
    cosines = np.zeros((len(rows), len(origins)))
    if origins and rows["_selected"].nunique() == 2:
        images = decoded(rows["path"].tolist(), source, pixels)
        cosines = similarities(ranker, images, list(origins), resolve_device(device))
    return ranked_phrases(origins, cosines, rows, seed).assign(shift=shift)
