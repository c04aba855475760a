"""Captions some images of a subset and of the others, and has a language model compare them."""

from pathlib import Path

import pandas as pd

from shortcut_audit.audits.oodselect.comparison import proposing
from shortcut_audit.audits.oodselect.config import Proposal
from shortcut_audit.audits.oodselect.differences import phrases_in, request_for
from shortcut_audit.core.settings import Device
from shortcut_audit.core.tables import read_table, write_table
from shortcut_audit.data.config.dataset import Pixels, Source
from shortcut_audit.data.images.files import decoded
from shortcut_audit.models.devices import resolve_device
from shortcut_audit.models.hub.inference import captions_of, numbered_list


def main(
    proposal: Proposal,
    source: Source,
    pixels: Pixels,
    seed: int,
    device: Device,
    captioner: Path,
    proposer: Path,
    compared: Path,
    captions: Path,
    proposals: Path,
) -> None:
    rows, torch_device = (
        proposing(read_table(compared), proposal.captions, seed),
        resolve_device(device),
    )
    texts, phrases = pd.Series(index=rows.index, dtype="str"), []
    if len(rows):
        texts[:] = captions_of(
            captioner, decoded(rows["path"].tolist(), source, pixels), torch_device
        )
        sides = texts[rows["_selected"]].tolist(), texts[~rows["_selected"]].tolist()
        request = request_for(*sides, proposal.proposals)
        phrases = phrases_in(numbered_list(proposer, request, proposal.proposals, torch_device))
    write_table(rows[["sample_id"]].assign(selected=rows["_selected"], caption=texts), captions)
    write_table(pd.DataFrame({"phrase": phrases[: proposal.proposals]}, dtype="str"), proposals)
