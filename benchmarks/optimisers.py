"""The peers of `optimize`. Each works in the unit cube, and goes on until the function that it calls raises `Done`."""

import warnings
from itertools import count

import numpy as np
from scipy.optimize import least_squares
from scipy.stats import qmc


class Done(Exception):
    """The budget is spent, or the target is met."""


def starts(width, seed):
    """The middle, and then random points."""
    yield np.full(width, 0.5)
    rng = np.random.default_rng([seed, 1])
    while True:
        yield rng.random(width)


def scipy_least_squares(residuals, width, seed, method, tolerance):
    for start in starts(width, seed):
        least_squares(residuals, start, bounds=(0, 1), method=method, ftol=tolerance)


def dfols(residuals, width, seed, radius, tolerance, own_restarts):
    from dfols import solve

    np.random.seed(seed)  # noqa: NPY002
    options = {"bounds": (np.zeros(width), np.ones(width)), "rhobeg": radius, "rhoend": tolerance, "do_logging": False}
    for start in starts(width, seed):
        solve(residuals, start, user_params={"restarts.use_restarts": own_restarts}, **options)


def botorch_misfit(residuals, width, seed):
    """On the logarithm of the squared miss, since a process for each of hundreds of outputs would take days."""
    botorch(lambda unit: [-np.log(np.square(residuals(unit)).sum())], width, seed, refit=5)


def botorch(outputs, width, seed, refit=2):
    """Maximises the first output and keeps the others above 0, from 2 D + 2 Sobol points."""
    import torch

    torch.manual_seed(seed)
    x = list(qmc.Sobol(width, seed=seed).random(64)[: 2 * width + 2])
    y, model = [outputs(unit) for unit in x], None
    for step in count():
        unit, model = botorch_choice(np.array(x), np.array(y), model, fit=step % refit == 0)
        x.append(unit)
        y.append(outputs(unit))


def botorch_choice(x, y, previous=None, fit=True):
    """The next point by log expected improvement, and the model. Hyperparameters start from the previous model's."""
    import torch
    from botorch.acquisition import analytic
    from botorch.models import SingleTaskGP
    from botorch.optim import optimize_acqf
    from botorch.optim.fit import fit_gpytorch_mll_scipy
    from gpytorch.mlls import ExactMarginalLogLikelihood

    with warnings.catch_warnings(action="ignore"):
        model = SingleTaskGP(torch.from_numpy(x), torch.from_numpy(y))
        if previous is not None:
            model.load_state_dict(dict(previous.named_parameters()), strict=False)
        if fit:
            fit_gpytorch_mll_scipy(ExactMarginalLogLikelihood(model.likelihood, model).train(), options={"maxiter": 50})
        limits, feasible = dict.fromkeys(range(1, y.shape[1]), (0, None)), (y[:, 1:] >= 0).all(1)
        if not limits:
            rule = analytic.LogExpectedImprovement(model.eval(), y.max())
        elif feasible.any():
            rule = analytic.LogConstrainedExpectedImprovement(model.eval(), y[feasible, 0].max(), 0, limits)
        else:
            rule = analytic.LogProbabilityOfFeasibility(model.eval(), limits)
        cube = torch.tensor([[0.0], [1.0]], dtype=torch.float64).expand(2, x.shape[1])
        options = {"maxiter": 50, "sample_around_best": not limits}
        best = optimize_acqf(rule, cube, 1, 5, 256, options=options, retry_on_optimization_warning=False)[0]
    return best[0].numpy(), model


def botorch_composite_choice(x, y, target):
    """The next point from a process for every output, by log expected improvement of the misfit."""
    import torch
    from botorch.acquisition import GenericMCObjective, qLogExpectedImprovement
    from botorch.models import SingleTaskGP
    from botorch.optim import optimize_acqf
    from botorch.optim.fit import fit_gpytorch_mll_scipy
    from botorch.sampling import IIDNormalSampler
    from gpytorch.mlls import ExactMarginalLogLikelihood

    x, y, target = map(torch.from_numpy, (x, y, target))
    model = SingleTaskGP(x, y)
    fit_gpytorch_mll_scipy(ExactMarginalLogLikelihood(model.likelihood, model), options={"maxiter": 20})
    closeness = GenericMCObjective(lambda draws, X=None: -(draws - target).square().sum(-1))
    rule = qLogExpectedImprovement(
        model.eval(), closeness(y[None]).max(), IIDNormalSampler(torch.Size([64])), closeness
    )
    cube, options = torch.tensor([[0.0], [1.0]]).double().expand(2, x.shape[1]), {"maxiter": 20, "init_batch_limit": 4}
    return optimize_acqf(rule, cube, 1, 2, 32, options=options, retry_on_optimization_warning=False)[0][0].numpy()
