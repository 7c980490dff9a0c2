"""The Muon optimiser (Jordan et al., 2024): momentum, orthogonalised by Newton-Schulz steps."""

from collections import defaultdict

import torch

MOMENTUM = 0.95


def orthogonalised(matrices):
    x = matrices.bfloat16() if matrices.is_cuda else matrices
    tall = x.shape[1] > x.shape[2]
    x = x.mT if tall else x
    x = x / (x.norm(dim=(1, 2), keepdim=True) + 1e-12)
    for _ in range(5):
        gram = x @ x.mT
        x = torch.baddbmm(
            x, torch.baddbmm(gram, gram, gram, beta=-4.775, alpha=2.0315), x, beta=3.4445
        )
    return x.mT if tall else x


class Muon:
    """Steps weights of one shape together. `rate` is a tensor, so CUDA graphs see it change."""

    def __init__(self, weights, rate, decay):
        self.rate, self.decay = rate, decay
        self.groups = defaultdict(list)
        for weight in weights:
            self.groups[weight.shape].append(weight)
        self.momenta = {
            shape: torch.zeros(len(group), *shape) for shape, group in self.groups.items()
        }

    @torch.no_grad()
    def step(self):
        for shape, group in self.groups.items():
            gradients = torch.stack([weight.grad for weight in group])
            momentum = self.momenta[shape].lerp_(gradients, 1 - MOMENTUM)
            direction = orthogonalised(gradients.lerp(momentum, MOMENTUM).flatten(2))
            weights = torch.stack(group)
            weights -= self.rate * (direction.reshape(weights.shape) + self.decay * weights)
            for weight, new in zip(group, weights, strict=True):
                weight.copy_(new)
