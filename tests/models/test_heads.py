import numpy as np
import torch
from torch.nn.functional import cross_entropy

from shortcut_audit.models.config import Training
from shortcut_audit.models.heads import Head, StandardisedFeatures, head_epochs, head_probabilities

STORED = np.random.default_rng(0).normal(5, 3, (300, 6)).astype(np.float32)
LABELS, ROWS = STORED[:, :3].argmax(axis=1), np.arange(200)
STORED[np.arange(300), LABELS] += 3  # A gap between the classes.
FEATURES = StandardisedFeatures(STORED, ROWS, torch.device("cpu"))


def head(seed, rate, decay=0.1, share=1):
    training = Training(epochs=2, steps_per_epoch=40, learning_rate=rate, weight_decay=decay)
    return Head(seed, training, ROWS, LABELS[ROWS], share)


def test_a_head_among_others_learns_what_adamw_would_alone():
    *_, weights = head_epochs(FEATURES, [head(0, 0.3, 0, share=0.3), head(1, 0.05)], 3)
    alone, source = torch.zeros(7, 3, requires_grad=True), np.random.default_rng(1)
    optimiser, _ = torch.optim.AdamW([alone], 0.05, weight_decay=0.1), source.random(7)
    for _ in range(80):
        rows = source.integers(200, size=32)
        optimiser.zero_grad()
        cross_entropy(FEATURES[rows] @ alone, torch.tensor(LABELS[rows])).backward()
        optimiser.step()
    torch.testing.assert_close(weights[1], alone, atol=1e-4, rtol=0)
    assert 0 < (weights[0] == 0).all(dim=1).sum() < 7
    answers = head_probabilities(FEATURES, weights, np.arange(200, 300)).argmax(axis=2)
    assert (answers[1] == LABELS[200:]).mean() > 0.9
