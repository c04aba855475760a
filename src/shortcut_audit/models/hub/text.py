"""Turns texts into features with a frozen encoder."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray

from shortcut_audit.core.workspace import progress
from shortcut_audit.models.hub.loading import load_model

TEXTS_PER_BATCH = 64


@torch.no_grad()
def text_features(
    note: Path, texts: Sequence[str], max_tokens: int, device: torch.device
) -> NDArray[np.float32]:
    """Returns the mean of each text's last hidden states."""
    model, tokenizer = load_model(note, "AutoModel", "AutoTokenizer", device)
    encoder = model.get_encoder() if model.config.is_encoder_decoder else model
    tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
    limit = min(max_tokens, tokenizer.model_max_length)
    # Texts of like length need little padding.
    order, blocks = np.argsort([len(text) for text in texts], kind="stable"), []
    starts = range(0, len(texts), TEXTS_PER_BATCH)
    for start in progress(starts, len(starts), "encoding batches"):
        batch = [texts[position] for position in order[start : start + TEXTS_PER_BATCH]]
        tokens = tokenizer(
            batch, padding=True, truncation=True, max_length=limit, return_tensors="pt"
        ).to(device)
        states = encoder(**tokens).last_hidden_state.float()
        mask = tokens["attention_mask"][..., None]
        blocks.append(((states * mask).sum(dim=1) / mask.sum(dim=1).clamp(min=1)).cpu().numpy())
    return np.concatenate(blocks)[np.argsort(order)]
