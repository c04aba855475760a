"""Networks with random weights, whose scores vary."""

import torch
from torch import nn


def settled(network, images):
    """With the batch statistics of these images."""
    for layer in (m for m in network.modules() if isinstance(m, nn.BatchNorm2d)):
        layer.momentum = 1.0
    with torch.no_grad():
        network.train()(images)
    return network.eval().requires_grad_(False)


def tiny(images):
    """It feels where things lie, so that another crop moves its scores."""
    torch.manual_seed(0)
    body = nn.Conv2d(3, 8, 3, 2), nn.BatchNorm2d(8), nn.ReLU(), nn.AvgPool2d(3, 2)
    network = settled(nn.Sequential(*body, nn.Flatten(), nn.LazyLinear(2)), images)
    network[-1].weight *= 1.5 / network(images).diff().std()
    network[-1].bias -= network(images).mean(dim=0)
    return network
