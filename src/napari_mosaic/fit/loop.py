"""The fit's one loop: step until the domes rest, and let the best-supported effect join."""

from collections.abc import Generator, Mapping

import numpy as np

from napari_mosaic.fit.significance import NOTHING
from napari_mosaic.fit.state import Fit
from napari_mosaic.fit.step import reweighed, step
from napari_mosaic.fit.terms import TERMS
from napari_mosaic.fit.terms.term import Term

# Steps for one set of effects, and in all. A fit that needs more is not converging.
_MOST_STEPS, _MOST_ROUNDS = 12, 60
# A step that gains more than this share of the one before is not converging.
_SHRINKING = 0.7
# A fit is at rest once the next step would gain this much χ² for each dome's three unknowns, which
# then move by a fifth of their errors.
_AT_REST = 0.12
# The image's noise has a χ² of 1 for each pixel. An effect that explains less than this share of
# that changes nothing that can be seen, however certain it is.
_NEGLIGIBLE = 3e-4
ENERGY = "misfit between the shots"


def rounds(fit: Fit) -> Generator[Fit, None, Fit]:
    """Yield the fit at the start and after each round, and return the final one."""
    tried: dict[str, float] = {}
    joined, to_review = set(fit.terms), list[Term]()
    gains: list[float] = []
    at_rest = settled = failed = False
    promised = np.inf
    for count in range(_MOST_ROUNDS):
        if at_rest and not settled:
            # A fit that fails to settle twice running will not, and would only invent effects.
            if failed:
                break
            failed = True
        if count or fit.thorough:
            fit = reweighed(fit)
        yield fit
        if at_rest and to_review:
            before: Fit | None = fit
            for due in reversed(to_review):
                tried.pop(due.name, None)
                fit = due.review(fit)
            to_review = []
            changed, before = fit is not before, None
            if changed:
                gains, at_rest = [], False
                continue
        # Steps that have stopped shrinking are overshooting, or lack an effect.
        stuck = len(gains) > 1 and gains[-1] > _SHRINKING * gains[-2]
        stepped, gain = (fit, 0.0) if at_rest else step(fit, 0.5 if stuck else 1)
        # No test is worth its time just after the misfit has gone, nor while the effect that was
        # the strongest a moment ago is explaining all that it promised.
        busy = gain > promised or (len(gains) == 1 and not fit.misfit)
        testing, promised = at_rest or (fit.thorough and not busy), np.inf
        term, evidence = best_term(fit, tried) if testing else (None, 0.0)
        # A rough fit need not come to rest for an effect that explains more than its next step.
        if term is not None and (evidence > gain or (gains and 2 * gain > _SHRINKING * gains[-1])):
            if term.name not in joined:
                joined.add(term.name)
                tried, to_review = {}, [other for other in TERMS if other.name in fit.terms]
                to_review += [term] * (not at_rest and term not in to_review)
            tried[term.name] = promised = evidence
            fit, gains, at_rest = term.improve(fit), [], False
            fit = fit.changed(thorough=bool(fit.misfit))
        elif at_rest:
            break
        else:
            gains.append(gain)
            settled = _has_settled(gains, fit, stepped)
            failed &= not settled
            at_rest = settled or len(gains) >= _MOST_STEPS
            rough = bool(fit.misfit) and len(gains) < 3
            fit = stepped.changed(thorough=at_rest or rough or len(gains) % 4 == 0)
    # A fit that only idles is as good as one at rest.
    last = gains[-1] if gains else np.inf
    if not (at_rest and settled) and last > 100 * _NEGLIGIBLE * fit.residuals.image.size:
        return fit.with_term("unsettled")
    return fit


def energy(fit: Fit) -> float:
    """F without total variation, with the image eliminated."""
    pull, residual = fit.plan.pull(fit.model.domes.theta, fit.used), fit.linear.residual
    return float(np.vdot(residual, residual) + np.sum(pull.precision * pull.distance**2)) / 2


def best_term(fit: Fit, tried: Mapping[str, float]) -> tuple[Term | None, float]:
    """The effect with the most evidence, if any is significant, and that evidence.

    One that was `tried` gets another turn only if its evidence has fallen.
    """
    least = _NEGLIGIBLE * fit.residuals.image.size
    wanted: dict[str, float] = {}
    for term in sorted(TERMS, key=lambda term: len(term.after)):
        score = NOTHING if wanted.keys() & term.after else term.test(fit)
        worthwhile = score.significant and (term.local or score.evidence > least)
        if worthwhile and score.evidence < tried.get(term.name, np.inf) * term.progress:
            wanted[term.name] = score.evidence
    best = max(wanted, key=wanted.__getitem__, default="")
    return next((term for term in TERMS if term.name == best), None), wanted.get(best, 0.0)


def _has_settled(gains: list[float], before: Fit, after: Fit) -> bool:
    """Whether the steps that gained so much, the last from `before` to `after`, are enough."""
    gain, enough = gains[-1], _AT_REST * np.count_nonzero(before.used)
    coming = gain * gain / gains[-2] if len(gains) > 1 and gains[-2] > gain else gain
    # A spread that has changed matters as far as it is not small beside the domes' own errors.
    errors = 1 / np.maximum(np.einsum("kaa->a", before.linear.blocks) / len(before.used), 1e-12)
    spreads = np.log((after.plan.variances + errors) / (before.plan.variances + errors))
    calm = np.abs(spreads).max() < 0.5 and not after.slope_blur
    # Among a thousand domes, a few faint ones may swing to and fro for ever.
    # So may the finest terms of a beam.
    stalled = (
        len(gains) > 2
        and gain > _SHRINKING * gains[-2]
        and gain < 10 * _NEGLIGIBLE * before.residuals.image.size
    )
    idling = stalled or (len(gains) > 2 and gain < 3 * enough)
    return bool(calm and (idling or (coming < enough / 2 and gain < 25 * enough)))
