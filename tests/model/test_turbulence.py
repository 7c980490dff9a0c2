import pytest

from napari_mosaic.model.errors import MosaicError
from napari_mosaic.model.turbulence import (
    PRESETS,
    Optics,
    divergence_of,
    dome_statistics,
    implied_cn2,
)


@pytest.mark.parametrize("preset", PRESETS.values(), ids=PRESETS)
def test_gives_the_published_tables(preset):
    found = dome_statistics(Optics(), preset.cn2)
    assert found.radius == pytest.approx(16.2, rel=0.01)
    assert found.sigma_c == pytest.approx(preset.sigma_c, rel=0.25)
    assert found.sigma_w == pytest.approx(preset.sigma_w)


def test_wander_has_the_closed_form_that_is_free_of_wavelength():
    waist, distance, cn2 = 0.02, 3000, 4e-15
    angle = (1.002 * cn2 * distance * (2 * waist) ** (-1 / 3)) ** 0.5
    for wavelength in (0.5e-6, 1.55e-6):
        optics = Optics(wavelength, divergence_of(waist, wavelength), distance, 1e-3, 500)
        assert optics.waist == pytest.approx(waist)
        assert dome_statistics(optics, cn2).sigma_c == pytest.approx(angle / 2e-6, rel=0.01)


def test_near_the_laser_the_spot_is_the_waist():
    optics = Optics(divergence=divergence_of(0.05, 1.55e-6), distance=10, field_of_view=0.256)
    assert optics.radius == pytest.approx(2.5, rel=1e-3)


def test_inverse_recovers_cn2_and_is_an_upper_bound_without_the_jitter():
    optics = Optics(distance=2500)
    sigma_c = dome_statistics(optics, 3e-14, scanner_jitter=0.4).sigma_c
    assert implied_cn2(optics, sigma_c, 0.4) / 3e-14 == pytest.approx(1)
    assert implied_cn2(optics, sigma_c) > 3.1e-14
    assert implied_cn2(optics, 0.3, 0.4) == 0


def test_still_air_moves_nothing():
    assert dome_statistics(Optics(), 0)[1:] == (0, 0)


def test_impossible_values_are_refused():
    with pytest.raises(MosaicError, match="distance"):
        Optics(distance=0)
    with pytest.raises(MosaicError, match="Cn²"):
        dome_statistics(Optics(), -1e-14)
