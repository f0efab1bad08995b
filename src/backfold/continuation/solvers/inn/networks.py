"""The networks: one gives the posterior's pointwise median, and a conditional flow the spread about it.

The flow models the deviation of the root of the spectrum from the root of the median, as a cosine series in
a coordinate that is stretched where the median has weight. So a few terms serve narrow and broad spectra alike.
"""

from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor, nn

from backfold.continuation.solvers.inn.encoding import Encoding
from backfold.data.arrays import Array
from backfold.learning.flow import Flow
from backfold.learning.networks import Network, Size, from_arrays
from backfold.learning.runtime import seeded
from backfold.learning.schedule import Schedule
from backfold.learning.training import train

_TERMS = 24
_BATCH = 512
_DRAWS = 400
_MEDIAN_STEPS, _FLOW_STEPS = 11_000, 1_200


class SpectrumNetworks(nn.Module):
    """p(weights | features) on a mesh whose cells have these `widths`, with `units` in a hidden layer."""

    widths: Tensor
    term_scale: Tensor

    def __init__(self, features: int, widths: Array, units: int) -> None:
        super().__init__()
        self.units = units
        self.centre = Network(features, len(widths), Size(width=units, depth=5))
        self.flow = Flow(_TERMS, features + _TERMS, Size(width=2 * units // 3, depth=2), bins=0)
        self.register_buffer("widths", _tensor(widths / widths.sum()))
        self.register_buffer("term_scale", torch.ones(_TERMS))

    @classmethod
    def trained(
        cls, encoding: Encoding, bank: Array, widths: Array, units: int, effort: float, seed: int
    ) -> SpectrumNetworks:
        """Learn from the prior's weights `bank`, with fresh noise at every step."""
        rng = np.random.default_rng(seed)

        def examples() -> tuple[Tensor, Tensor]:
            weights = bank[rng.integers(len(bank), size=_BATCH)]
            return _tensor(encoding.features(*encoding.simulated(weights, rng))), _tensor(weights)

        with seeded(seed):
            posterior = cls(len(encoding.mean) + 1, widths, units)

            def median_loss(_: Tensor) -> Tensor:
                features, weights = examples()
                log_median = posterior._log_median(features)
                # L1 alone would leave the tails, where it has no gradient, to chance.
                return ((log_median.exp() - weights).abs() - 0.02 * weights * log_median).sum(1).mean()

            train(
                posterior.centre, median_loss, Schedule(round(_MEDIAN_STEPS * effort), rate=1.5e-2), "Learning spectra"
            )
            steps = round(_FLOW_STEPS * effort)
            parts = [posterior._deviations(*examples()) for _ in range(steps // 8 + 4)]
            terms, context = (torch.cat(column) for column in zip(*parts, strict=True))
            posterior.term_scale = terms.std(0) + 1e-6
            terms /= posterior.term_scale

            def flow_loss(_: Tensor) -> Tensor:
                rows = torch.randint(len(terms), (_BATCH,))
                return -posterior.flow.log_density(terms[rows], context[rows]).mean() / _TERMS

            train(posterior.flow, flow_loss, Schedule(steps, rate=6e-3), "Learning their spread")
        return posterior

    @classmethod
    def restored(cls, features: int, units: int, arrays: Mapping[str, Array]) -> SpectrumNetworks:
        return from_arrays(lambda: cls(features, arrays["widths"], units), arrays)

    def predict(self, features: Array, seed: int) -> tuple[Array, Array, Array]:
        """The median weights, and how far the 5% and 95% points of their roots lie below and above it."""
        # Every case gets the same latent draws, so its band does not depend on its neighbours.
        latent = _tensor(np.random.default_rng(seed).standard_normal((_DRAWS, _TERMS)))
        answers = []
        for inputs in _tensor(features).split(32):
            median, cosines, _, context = self._frame(inputs)
            terms = self.flow.draw(latent.repeat(len(inputs), 1), context.repeat_interleave(_DRAWS, 0))
            deviations = cosines.mT @ (terms * self.term_scale).unflatten(0, (-1, _DRAWS)).mT
            low, middle, high = np.quantile(deviations.numpy(), [0.05, 0.5, 0.95], axis=-1)
            root = self.widths.sqrt().numpy()
            answers.append([median.numpy(), (middle - low) * root, (high - middle) * root])
        centre, below, above = np.concatenate(answers, axis=1, dtype=float)
        return centre, below, above

    def _log_median(self, features: Tensor) -> Tensor:
        logits = self.centre(features)[0] + self.widths.log()
        # Tails far below this would become subnormal numbers, which are very slow.
        return (logits - logits.detach().amax(1, keepdim=True)).clamp_min(-22).log_softmax(1)

    def _frame(self, features: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """The median; cosines (cases, terms, frequencies), orthonormal under `steps`; the flow's context."""
        median = self._log_median(features).exp()
        root = (median / self.widths).sqrt()
        steps = root * self.widths
        steps = 0.85 * steps / steps.sum(1, keepdim=True) + 0.15 / len(self.widths)
        order = torch.arange(_TERMS)[:, None]
        cosines = (torch.pi * order * (steps.cumsum(1) - steps / 2)[:, None]).cos() * (1 + (order > 0)).sqrt()
        shape = (cosines @ (root * steps)[..., None])[..., 0]
        return median, cosines, steps, torch.cat([features, 2 * shape], 1)

    def _deviations(self, features: Tensor, weights: Tensor) -> tuple[Tensor, Tensor]:
        """The series of true spectra about their medians, and its context."""
        median, cosines, steps, context = self._frame(features)
        deviation = (weights.sqrt() - median.sqrt()) / self.widths.sqrt()
        return (cosines @ (deviation * steps)[..., None])[..., 0], context


def _tensor(array: Array) -> Tensor:
    return torch.tensor(array, dtype=torch.float32)
