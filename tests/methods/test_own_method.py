from dataclasses import dataclass

import numpy as np
import torch

import backfold as bf
from backfold.methods.method import Inverse, Method


class Descent(Inverse):
    @torch.enable_grad()
    def propose(self, query, count):
        x = query.neighbours(count).requires_grad_()
        misfit = query.goal.misfit(query.setting.surrogate(x)).sum()
        return x.detach() - 0.3 * torch.autograd.grad(misfit, x)[0]


@dataclass(frozen=True)
class OneStep(Method):
    name = "one-step"

    def build(self, x_space, y_space):
        return Descent()


def test_a_method_of_ones_own_may_use_gradients():
    x = np.random.default_rng(0).random((300, 2))
    designs = bf.fit(x, x.sum(axis=1), OneStep(), effort=0.05).solve([[0.7], [1.2]], refine=0)
    np.testing.assert_allclose(designs.x[:, 0].sum(axis=1), [0.7, 1.2], atol=0.03)
