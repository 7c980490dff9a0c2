"""Scenes as a mosaic measures them, in the form that the solver hands to the network."""

import math

import torch
from scenes import PATCH, Atlas, blur, chance, correlated_noise, log_uniform, scenes, uniform
from torch.nn import functional

LATTICE = 20


def light(count):
    """W = Σ G² of square, hexagonal and irregular scans, with their edges and misfires."""
    spacing = torch.where(chance(count, 0.5), uniform(count, 22, 36), log_uniform(count, 7, 110))
    radius = spacing * torch.where(
        chance(count, 0.1), uniform(count, 0.12, 0.4), uniform(count, 0.4, 0.75)
    )
    index = torch.arange(LATTICE**2)[:, None]
    i, j = index // LATTICE - LATTICE / 2, index % LATTICE - LATTICE / 2
    j = j + i % 2 / 2 * chance(count, 0.4)
    angle = uniform(count, 0, math.pi) * chance(count, 0.3)
    places = (i * angle.cos() - j * angle.sin(), i * angle.sin() + j * angle.cos())
    wander = log_uniform(count, 0.01, 0.25)
    reach = torch.where(chance(count, 0.2), uniform(count, 1.5, 3.5), 9)
    profiles = []
    for place in places:
        center = (place + uniform(count) + wander * torch.randn_like(place)) * spacing + PATCH / 2
        inset = torch.where(
            chance(count, 0.06), uniform(count, 0, 0.4 * PATCH), uniform(count, -80, 0.1 * PATCH)
        )
        scanned = (center - PATCH / 2).abs() < (PATCH / 2 - inset).maximum(spacing)
        distance = (torch.arange(PATCH) - center).abs() / radius
        profiles.append(torch.exp(-(distance**2)) * (distance < reach) * scanned)
    gains = torch.exp(uniform(count, 0, 0.3) * torch.randn_like(places[0]))
    gains = gains * (torch.rand_like(gains) > 0.15 * chance(count, 0.06))
    weight = (profiles[0] * gains).mT @ profiles[1]
    weight = weight / weight.amax((2, 3), True).clamp(min=0.05) * 1.15
    return torch.where(chance(count, 0.12), 1, weight)


def unmeasured(scene):
    """Bad pixels and columns, holes, saturation, and the padding past the field's edge."""
    count, axis = len(scene), torch.arange(PATCH)
    lost = torch.rand_like(scene) < log_uniform(count, 5e-4, 0.05) * chance(count, 0.08)
    lost |= torch.rand(count, 1, 1, PATCH) < 0.02 * chance(count, 0.02)
    lost |= (correlated_noise(log_uniform(count, 2, 25)) > uniform(count, 0, 2)) & chance(
        count, 0.03
    )
    lost |= (scene > uniform(count, 0.85, 1.2)) & chance(count, 0.02)
    for line in (axis, axis[:, None]):
        lost |= line >= PATCH - 16 * uniform(count) * chance(count, 0.08)
    return lost


def filled(weight, back):
    """The twin of `napari_mosaic.model.fused.filled` for batches, with `enough` = 1."""
    if weight.shape[-1] == 1:
        return back / weight.clamp(min=1e-30)
    around = filled(*(4 * functional.avg_pool2d(plane, 2) for plane in (weight, back)))
    around = functional.interpolate(around, scale_factor=2, mode="bilinear")
    lacking = (1 - weight).clamp(min=0)
    return (back + lacking * around) / (weight + lacking)


def samples(atlas: Atlas, count: int):
    """The network's planes, the truth, and each pixel's weight in the squared error."""
    usual = chance(count, 0.72)
    sigma = torch.where(usual, log_uniform(count, 0.035, 0.5), log_uniform(count, 0.003, 0.8))
    scene = scenes(atlas, sigma)
    weight = (light(count) * ~unmeasured(scene)).clamp(min=1e-12)
    photon = uniform(count) * chance(count, 0.15)
    contrast = log_uniform(count, 0.02, 0.25) * chance(count, 0.1)
    contrast = contrast * torch.exp(0.15 * correlated_noise(uniform(count, 5, 15)))

    def white_noise(signal):
        return sigma * ((1 - 0.9 * photon + 2 * photon * signal * weight.sqrt()) / weight).sqrt()

    grains = correlated_noise(log_uniform(count, 0.7, 4.5))
    image = scene * (1 + contrast * grains) + white_noise(scene) * torch.randn_like(scene)
    # The noise maps come from the noisy image, as in use: the true ones give the scene away.
    width = log_uniform(count, 0.8, 4)
    pilot = (blur(image * weight, width) / (blur(weight, width) + 1e-3)).clamp(min=0)
    white = white_noise(pilot) * log_uniform(count, 0.98, 1.02)
    speckle = contrast * pilot * log_uniform(count, 0.85, 1.15)

    cap = log_uniform(count, 0.08, 0.7).maximum(sigma * uniform(count, 2.5, 3.5))
    cap = cap.maximum(white * (image - 1 > 8 * white))
    trust = (cap / white).square().clamp(max=1) * (weight > 1e-12)
    white = white.minimum(cap)
    excess = (image - (2 + 100 * sigma)).clamp(min=0) * (trust == 1)
    image = filled(trust, trust * (image - excess))
    planes = torch.cat([image, white, speckle, (1 - trust) * cap], 1)

    # Every noise level counts about alike, and neither gaps nor glints drown the rest.
    glare = functional.max_pool2d(functional.max_pool2d(image, 4), 5, 1, 2)
    glare = (glare - pilot.amin((2, 3), True)).clamp(min=1.5) / 1.5
    glare = functional.interpolate(glare, scale_factor=4)
    return planes, scene - excess, (0.1 + 0.9 * trust) / (white + speckle + 0.005) / glare
