"""How good the forward model is on runs that it had not seen, and what would make it better."""

from dataclasses import dataclass, field

import numpy as np
from torch import Tensor

from backfold.errors import listing
from backfold.learning.rows import Rows
from backfold.notes import warn
from backfold.spaces.space import Space
from backfold.surrogates.sensitivity import sensitivities
from backfold.surrogates.surrogate import Surrogate
from backfold.surrogates.validation import Validation

FAILED = 0.5  # a model's own error, as a share of y's spread, at which it explains too little to design with
SLIGHT = 0.02  # a parameter that moves y by less than this share of its spread hardly matters
EXACT = 1e-5  # an error that is all but float32's rounding
MOST_NOISE = 0.96  # of the variance; an error of the model's own that is smaller than the rest cannot be seen
NAMED = 5
CURES = {
    "runs": "More runs would help sooner than more effort.",
    "effort": "More effort would help sooner than more runs.",
    "nothing": "Neither more runs nor more effort would lower that much.",
    "": "",
}


@dataclass(frozen=True)
class Quality:
    """Errors on the `held_out` of all `runs` that were predicted without their own help.

    Attributes
    ----------
    forward_mse
        The mean squared error, in y's own units.
    relative_error, noise
        The root mean square error, and the part of it that is noise in the runs, as shares of y's spread.
    surrogate
        The kind of forward model.
    influence
        How much each parameter moves y, as a share of its spread, strongest first.
    would_help
        "runs", "effort" or "nothing".
    """

    runs: int
    held_out: int
    forward_mse: float
    relative_error: float
    noise: float = 0.0
    surrogate: str = "network"
    influence: dict[str, float] = field(default_factory=dict)
    would_help: str = ""

    @property
    def model_error(self) -> float:
        """The part of `relative_error` that is the model's own."""
        return max(self.relative_error**2 - self.noise**2, 0) ** 0.5

    @property
    def failed(self) -> bool:
        """Whether the model explains too little of y to design with."""
        return self.model_error > FAILED or self.relative_error > 0.9

    @property
    def is_noisy(self) -> bool:
        """Whether a single run says less about its x than the model does."""
        return self.noise > self.model_error and not self.failed

    def repeat_noise(self, surrogate: Surrogate) -> Tensor:
        """The variance of a repeated run. What a failed fit takes for noise is more likely detail that it missed."""
        return surrogate.noise * (not self.failed)

    def warn_if_failed(self) -> None:
        if self.failed:
            warn(self.failure)

    @property
    def failure(self) -> str:
        """What a failed fit means, and what would help."""
        cure = "More effort" if self.would_help == "effort" else "More runs, narrower bounds or fewer parameters"
        return (
            f"The fit failed: predictions are off by {_percent(self.relative_error)} of y's spread, "
            f"so the outputs that it missed get no yes unless a run shows it. {cure} would help."
        )

    def __str__(self) -> str:
        tested = f"On {self.held_out:,} held-out runs of {self.runs:,}"
        if self.held_out >= self.runs:
            tested = f"Cross-validated on all {self.runs:,} runs"
        error = f"{_percent(self.relative_error)} of y's spread (MSE {self.forward_mse:.3g})"
        text = f"{tested}, predictions ({self.surrogate}) are off by {error}."
        if self.noise > self.relative_error / 2:
            noise, own = _percent(self.noise), _percent(self.model_error)
            text += f" Noise in the runs is about {noise}, and the model's own error {own}."
        return " ".join(filter(None, [text, CURES[self.would_help], self._what_matters()]))

    def _what_matters(self) -> str:
        if len(self.influence) < 2 or self.failed:
            return ""
        strong = [f"{name} ({share:.0%})" for name, share in self.influence.items() if share >= SLIGHT][:NAMED]
        slight = [name for name, share in self.influence.items() if share < SLIGHT]
        return f"y moves most with {', '.join(strong)}" + (f", and hardly with {listing(slight)}." if slight else ".")


def measure_quality(surrogate: Surrogate, validation: Validation, seen: Rows, runs: int, space: Space) -> Quality:
    """`seen` are some of the runs that the surrogate was fitted to."""
    predicted, true = validation.predicted.numpy(), validation.y.numpy()
    squares = np.add.reduceat((space.unscaled(predicted) - space.unscaled(true)) ** 2, space.starts, 1)
    mse = np.nanmean(squares / np.array([len(column.choices) or 1 for column in space.columns]))
    # A label that is wrong now and then would swamp the errors of the numbers.
    counted = np.flatnonzero(~space.categorical | space.categorical.all()).tolist()
    relative = float(np.sqrt(np.nanmean((predicted - true)[:, counted] ** 2)))
    variance = surrogate.variance(surrogate.anchors[:256]).mean(0)[counted].sum()
    noise_share = min(float(surrogate.noise[counted].sum() / (variance + 1e-30)), MOST_NOISE)
    # A model that fits its own runs far better than others is short of runs; one that does not is short of training.
    on_seen = float((surrogate(seen.x) - seen.y)[:, counted].square().nanmean()) / (relative**2 + 1e-30)
    is_trained = on_seen - noise_share < 0.5 * (1 - noise_share)
    would_help = (
        "nothing" if noise_share > 0.7 and relative < 0.9 else "runs" if is_trained or relative > 0.9 else "effort"
    )
    would_help = "nothing" if relative < EXACT else would_help
    shares = np.sqrt(np.square(sensitivities(surrogate, space)).mean(1))
    varying = np.logical_or.reduceat(np.ptp(surrogate.x_space.box, axis=0) > 0, surrogate.x_space.starts)
    influence = {
        surrogate.x_space.names[index]: float(shares[index]) for index in np.argsort(-shares) if varying[index]
    }
    return Quality(
        runs, len(validation), float(mse), relative, relative * noise_share**0.5, surrogate.kind, influence, would_help
    )


def _percent(share: float) -> str:
    return f"{100 * share:.3g}%"
