"""Where in an image a model finds the evidence for a class."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn.functional import interpolate

from shortcut_audit.core.metrics import Floats
from shortcut_audit.data.conditions import Condition, Rows, depths_of
from shortcut_audit.models.activations import token_grid
from shortcut_audit.models.feeding import batches_of
from shortcut_audit.models.prediction import Filling, raw_outputs
from shortcut_audit.models.torch_classifier import TorchClassifier

# Occlusion hides each cell of a grid with this many along a side.
CELLS = 5
# A volume is hidden in this many slabs.
SLABS = 8
# The peak at this quantile of all maps gets the brightest colour.
FULL_HEAT = 0.9


def grad_cam(classifier: TorchClassifier, condition: Condition, label: int) -> NDArray[np.float32]:
    """Returns maps of where the target layer finds evidence for `label`.

    The maps are N x h x w, rectified and not scaled. Evidence is the class's logit less the mean of
    the other logits. A term that all logits share moves no probability, so training leaves that
    term as it was initialised.
    """
    classifier.eval().requires_grad_(False)
    activations: list[Tensor] = []

    def start_graph(layer: nn.Module, inputs: Any, output: Tensor) -> Tensor:
        activations[:] = [output.detach().requires_grad_()]
        return activations[0].clone()  # The next layer may work in place.

    maps = Filling(len(condition))
    with target_layer(classifier).register_forward_hook(start_graph), torch.enable_grad():
        for batch in batches_of(condition, classifier.device):
            logits = classifier(batch)
            evidence = logits[:, label] - (logits.sum(1) - logits[:, label]) / (logits.shape[1] - 1)
            (gradient,) = torch.autograd.grad(evidence.sum(), activations)
            features, gradients = (
                _as_grid(t, classifier) for t in (activations[0].detach(), gradient)
            )
            weights = gradients.mean(dim=(2, 3), keepdim=True)
            maps.add((features * weights).sum(1).relu().cpu().numpy())
    return maps.array


def target_layer(classifier: TorchClassifier) -> nn.Module:
    """Finds the last stage that has a feature map, or what feeds a transformer's last attention.

    An earlier stage has a finer map, but that map can miss a marker which decides every prediction.
    After the last attention, only the class token matters, and the patches have no gradient.
    """
    calls = _trace_calls(classifier)
    trunk = set(_trunk(classifier.network))
    stages = [(m, shape) for m, shape in calls if m in trunk and shape and len(shape) > 2]
    if len(stages[-1][1]) == 3:
        attention = [n for n, (m, shape) in enumerate(calls) if not shape and _is_attention(m)]
        before = calls[: attention[-1]] if attention else calls
        tokens = [(m, shape) for m, shape in before if shape and len(shape) == 3 and shape[1] > 1]
        return ([m for m, _ in tokens if "Norm" in type(m).__name__] or [tokens[-1][0]])[-1]
    return ([m for m, shape in stages if shape[2] > 1] or [stages[0][0]])[-1]


def _is_attention(module: nn.Module) -> bool:
    name = type(module).__name__
    return ("Attention" in name or "Attn" in name) and "Pool" not in name


@torch.no_grad()
def _trace_calls(classifier: TorchClassifier) -> list[tuple[nn.Module, torch.Size | None]]:
    """Lists the module calls of one forward pass, in order.

    A module is listed with None when it starts, and with its output's shape when it ends.
    """
    calls: list[tuple[nn.Module, torch.Size | None]] = []
    hooks = []
    for module in classifier.network.modules():
        hooks += [
            module.register_forward_pre_hook(lambda m, _: calls.append((m, None))),
            module.register_forward_hook(
                lambda m, _, out: calls.append((m, out.shape)) if torch.is_tensor(out) else None
            ),
        ]
    size = classifier.description.size
    classifier.eval()(torch.zeros(1, 1, size, size, device=classifier.device))
    for hook in hooks:
        hook.remove()
    return calls


def _trunk(network: nn.Module) -> Iterator[nn.Module]:
    """Yields the modules that the whole signal passes through.

    The modules inside a block are left out, because a skip connection bypasses them.
    """
    for child in network.children():
        if type(child) in (nn.Sequential, nn.ModuleList):
            yield from _trunk(child)
        if "Adaptive" not in type(child).__name__:  # Such a pool may enlarge a coarse map.
            yield child


def _as_grid(features: Tensor, classifier: TorchClassifier) -> Tensor:
    """Returns N x C x h x w, from channels-first, channels-last or tokens (less their prefix)."""
    if features.ndim == 3:
        return token_grid(features[:, int(getattr(classifier.network, "num_prefix_tokens", 0)) :])
    return features if features.shape[2] == features.shape[3] else features.movedim(-1, 1)


def occlusion(classifier: TorchClassifier, condition: Condition) -> NDArray[np.float32]:
    """N x outputs x h x w: the evidence that is lost if a cell gets the image's mean colour.

    After Zeiler and Fergus (ECCV 2014). It needs no gradient, and a pass for each cell.
    """

    def evidence(cell: int) -> Tensor:
        def hide(batch: Tensor, rows: Rows) -> Tensor:
            mask = (torch.arange(CELLS**2, device=batch.device) == cell).view(1, 1, CELLS, CELLS)
            mask = interpolate(mask.float(), batch.shape[-2:])
            return torch.lerp(batch, batch.mean(dim=(2, 3), keepdim=True).expand_as(batch), mask)

        hidden = Condition(condition.images, condition.rows, hide if cell >= 0 else None)
        return _evidence(classifier, hidden)

    losses = evidence(-1)[..., None] - torch.stack(list(map(evidence, range(CELLS**2))), dim=2)
    return losses.relu().unflatten(2, (CELLS, CELLS)).numpy()


def telling_depths(classifier: TorchClassifier, condition: Condition, output: int) -> Floats:
    """Finds how deep in each volume the slice lies that moves the output most, from 0 to 1.

    Each slab is hidden in turn, and then each part of the slab that mattered most.
    """

    def evidence(starts: Floats, width: float) -> Tensor:
        start_of = dict(zip(condition.rows, starts, strict=True))

        def hide(batch: Tensor, rows: Rows) -> Tensor:
            beyond = depths_of(rows) - start_of[rows[0]]
            is_hidden = torch.tensor((beyond >= 0) & (beyond < width))
            return torch.where(is_hidden[:, None, None, None], batch.mean(dim=0), batch)

        return _evidence(classifier, replace(condition, edit=hide))[:, output]

    whole, starts = _evidence(classifier, condition)[:, output], np.zeros(len(condition))
    for width in (1 / SLABS, 1 / SLABS**2):
        hidden = torch.stack([evidence(starts + slab * width, width) for slab in range(SLABS)])
        starts = starts + width * (hidden - whole).abs().argmax(dim=0).numpy()
    return starts + width / 2


def _evidence(classifier: TorchClassifier, condition: Condition) -> Tensor:
    logits = classifier.logits(raw_outputs(classifier, condition))
    return logits if classifier.has_tasks else logits - logits.mean(dim=1, keepdim=True)


def enlarged(maps: NDArray[np.float32], side: int) -> NDArray[np.uint8]:
    """N x side x side, on one scale, so that a map without evidence stays dark."""
    heat = interpolate(torch.from_numpy(maps)[:, None], side, mode="bilinear")[:, 0]
    brightest = heat.amax(dim=(1, 2)).quantile(FULL_HEAT).clamp(min=1e-12)
    return (255 * heat / brightest).clamp(max=255).byte().numpy()
