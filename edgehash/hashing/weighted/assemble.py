"""From the trainer's arrays, in the sample's space, to an encoder in the user's units."""

from dataclasses import replace

import numpy as np

from device_sim.encoder import Encoder, Floats, Quantiser
from device_sim.kernel import quantise as layout
from edgehash.hashing.sample import Sample
from edgehash.hashing.weighted.bias import Levels, Terms
from edgehash.hashing.weighted.codes import Bytes, packed_matrix, padded
from edgehash.hashing.weighted.ranking import CONSTANT
from edgehash.hashing.weighted.scorer import Rounding, Scorer

PLANES, CLIP = 10, 32.0  # no magnitude exceeds 32 times the root mean square
RADIUS_MARGIN = 1.5
RESIDUE_MARGIN, RESIDUE_FLOOR = 2.0, 0.25
LEVEL_MARGIN = 3.0  # in units of the scores' noise
USUAL = 0.999  # the share of the training rows whose bias is never too high, and never too low


def assemble(sample: Sample, terms: Terms, scorer: Scorer, rounding: Rounding, levels: Levels) -> Encoder:
    gain, shift = _calibration(sample, terms.points, rounding, levels)
    unit = sample.scale**2 * (1 if sample.metric == "dot" else 2)  # distance for each unit of score
    weights = rounding.weights * np.float32(gain * unit)
    quantiser = Quantiser(
        parameters=_parameters(sample, terms, scorer, rounding, levels),
        rank=terms.points.shape[1],
        regions=len(scorer.codebook.regions.centres),
        bias_bits=levels.bits,
        bias_low=(gain * levels.low - shift) * unit,
        bias_step=gain * levels.step * unit,
        planes=PLANES,
        clip=CLIP,
        codes_outliers=True,
    )
    return replace(sample.encoder(weights[:-1], weights[-1] * CONSTANT), quantiser=quantiser)


def _calibration(sample: Sample, points: Floats, rounding: Rounding, levels: Levels) -> tuple[float, float]:
    """A ranking loss fixes neither scale nor zero: fit `true score = gain * score + shift` on the lists."""
    items = rounding.lists.items[:, : 3 * sample.truth.shape[1]]
    scores = rounding.scores(levels)[:, : items.shape[1]].ravel().astype(np.float64)
    products = np.array(
        [sample.rows[listed] @ query for query, listed in zip(sample.queries, items, strict=True)]
    )
    true = (products - sample.handicap[items]).ravel()
    gain = np.clip((scores - scores.mean()) @ true / (scores.var() * len(scores) + 1e-30), 0.25, 4)
    return float(gain), float(true.mean() - gain * scores.mean())


def _parameters(sample: Sample, terms: Terms, scorer: Scorer, rounding: Rounding, levels: Levels) -> Bytes:
    """The bytes that `device_sim.kernel.quantise` reads."""
    decoder, centres = scorer.codebook.decoder, scorer.codebook.regions.centres
    basis, bias = sample.basis[:, : decoder.shape[1]], terms.polynomial(scorer.blend / levels.step)
    residues = terms.outside + ((terms.points - scorer.codes @ decoder) ** 2).sum(axis=1)
    noise = float(rounding.lists.queries.reach.mean()) / scorer.sharpness
    highest = max(levels.low + levels.step * (2**levels.bits - 1), np.quantile(rounding.bias, USUAL))

    constants = np.zeros(16)
    constants[layout.SHRINK] = 1 / sample.scale
    constants[layout.RADIUS] = RADIUS_MARGIN * np.sqrt(sample.squares.max())
    constants[layout.MAX_RESIDUE] = RESIDUE_MARGIN * residues.max() + RESIDUE_FLOOR
    constants[layout.MAX_LEVEL] = (highest + LEVEL_MARGIN * noise - levels.low) / levels.step + 1
    lowest = min(levels.low, np.quantile(rounding.bias, 1 - USUAL))
    constants[layout.MIN_LEVEL] = (lowest - LEVEL_MARGIN * noise - levels.low) / levels.step - 1
    constants[layout.LEVEL] = bias.outside * terms.outside.mean() - levels.low / levels.step
    constants[[layout.OUTSIDE, layout.USUAL_OUTSIDE]] = bias.outside, terms.outside.mean()
    constants[[layout.SQUARED_ERROR, layout.ERROR]] = bias.squared_error, bias.error

    # The term in e = x - b D is one in x and one in b.
    of_vector = sample.basis @ bias.linear + basis @ bias.errors
    of_signs = -decoder @ bias.errors - rounding.absorbed / levels.step
    vectors = constants, of_vector, bias.squares, bias.products, of_signs, -(centres**2).sum(axis=1) / 2
    parts = [
        *(padded(vector).view(np.uint8) for vector in vectors),
        *map(packed_matrix, (basis, decoder, centres.T)),
    ]
    for fields, couplings in scorer.codebook.problems:
        parts += [packed_matrix(fields), couplings]
    return np.concatenate(parts)
