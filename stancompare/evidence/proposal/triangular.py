"""Fit a proposal that follows the posterior's shape: a triangular map from independent normals.

    q(u) = q(hub 1) q(hub 2 | hub 1) ... q(the rest | hubs)

A few coordinates, the hubs, carry most of a posterior's departure from normality: typically the scales of a
hierarchical model. Each gets a free marginal shape. Given them the rest are close to normal, with a mean and scales
that are smooth functions of the hubs. The hubs take the leading Sobol coordinates, which are the most even.
"""

import contextlib
from dataclasses import dataclass, replace

import numpy as np

from stancompare.arrays import Array
from stancompare.evidence.proposal.layers import Marginal, Mix, Skew, Stretch, regress

HUB_TAIL, TAIL = 0.35, 0.3
"""A normal z becomes sinh(t z) / t, so that the proposal's tails outlast the posterior's."""
SOME_MISFIT, MUCH_MISFIT = 0.07, 0.3
"""Variances of the log weights below which four hubs, and then eight, would gain less than their fit takes."""


@dataclass(frozen=True)
class Fold:
    """Draws (n, k), with the log density and its gradient at each."""

    draws: Array
    values: Array
    gradients: Array


@dataclass(frozen=True)
class Form:
    hubs: tuple[int, ...] = ()
    rotated: bool = False
    skewed: bool = False


class Proposal:
    def __init__(self, fold: Fold, form: Form) -> None:
        self.form, self.dimension = form, fold.draws.shape[1]
        self.centre, self.scale = fold.draws.mean(axis=0), fold.draws.std(axis=0)
        self.rest = np.setdiff1d(np.arange(self.dimension), form.hubs)
        self.tails = np.full(self.dimension, TAIL / max(1, len(self.rest)) ** 0.25)
        self.tails[: len(form.hubs)] = HUB_TAIL
        x = (fold.draws - self.centre) / self.scale

        self.hub_layers: list[tuple[Stretch, Marginal]] = []
        residuals = np.empty((len(x), len(form.hubs)))
        for i, hub in enumerate(form.hubs):
            features = _features(residuals[:, :i])
            stretch = Stretch(x[:, [hub]], None, features)
            residuals[:, i] = stretch.inward(x[:, [hub]], features)[0][:, 0]
            self.hub_layers.append((stretch, Marginal(residuals[:, i])))

        self.layers: list[Mix | Stretch | Skew] = []
        if not self.rest.size:
            return
        x, g = x[:, self.rest], (fold.gradients * self.scale)[:, self.rest]
        features = _features(residuals, rich=True)

        def add(layer: Mix | Stretch) -> tuple[Array, Array]:
            self.layers.append(layer)
            return layer.inward(x, features)[0], layer.gradient(g, features)

        x, g = add(Mix(x, g, features, along=residuals[:, 0] if form.rotated else None))
        if form.hubs:
            x, g = add(Stretch(x, g, features))
            x, g = add(Mix(x, g, features))
        if form.skewed:
            self.layers.append(Skew(x, g))

    def draw(self, normals: Array) -> tuple[Array, Array]:
        """Map standard normals (n, k) to draws (n, k) and their log density (n,)."""
        stretched = np.sinh(normals * self.tails)
        log_q = self._log_base(normals, stretched)
        z = stretched / self.tails
        x, residuals = np.empty_like(z), np.empty((len(z), len(self.form.hubs)))
        for i, (hub, (stretch, marginal)) in enumerate(zip(self.form.hubs, self.hub_layers, strict=True)):
            residuals[:, i], log_slope = marginal.outward(z[:, i])
            x[:, [hub]], log_scale = stretch.outward(residuals[:, [i]], _features(residuals[:, :i]))
            log_q -= log_slope + log_scale
        if self.layers:
            rest, features = z[:, len(self.form.hubs) :], _features(residuals, rich=True)
            for layer in reversed(self.layers):
                rest, log_jacobian = layer.outward(rest, features)
                log_q -= log_jacobian
            x[:, self.rest] = rest
        return self.centre + x * self.scale, log_q

    def log_density(self, points: Array) -> Array:
        x = (points - self.centre) / self.scale
        z, residuals, log_q = np.empty_like(x), np.empty((len(x), len(self.form.hubs))), np.zeros(len(x))
        for i, (hub, (stretch, marginal)) in enumerate(zip(self.form.hubs, self.hub_layers, strict=True)):
            residuals[:, [i]], log_scale = stretch.inward(x[:, [hub]], _features(residuals[:, :i]))
            z[:, i], log_slope = marginal.inward(residuals[:, i])
            log_q -= log_slope + log_scale
        if self.layers:
            rest, features = x[:, self.rest], _features(residuals, rich=True)
            for layer in self.layers:
                rest, log_jacobian = layer.inward(rest, features)
                log_q -= log_jacobian
            z[:, len(self.form.hubs) :] = rest
        stretched = z * self.tails
        return log_q + self._log_base(np.arcsinh(stretched) / self.tails, stretched)

    def _log_base(self, normals: Array, stretched: Array) -> Array:
        constant = np.log(self.scale).sum() + self.dimension / 2 * np.log(2 * np.pi)
        return -(normals * normals + np.log1p(stretched * stretched)).sum(axis=1) / 2 - constant


def choose_proposal(train: Fold, test: Fold) -> Proposal:
    """Fit ever richer forms to `train`, and keep the one under which log p - log q varies least on `test`."""
    ranked = _rank_hubs(train)
    best = Proposal(train, Form())
    least = _misfit(best, test)

    def consider(form: Form, needed: float = 0.9) -> None:
        nonlocal best, least
        # A rich form can fail on draws that a plain one survives.
        with np.errstate(all="ignore"), contextlib.suppress(np.linalg.LinAlgError):
            proposal = Proposal(train, form)
            if (misfit := _misfit(proposal, test)) < needed * least:
                best, least = proposal, misfit

    if train.draws.shape[1] <= 4:
        # In so few dimensions Sobol points cancel the noise of a rich fit, and only the tails matter.
        consider(Form(ranked), needed=3)
        return best
    consider(Form(ranked[:2]))
    for count, tolerated in ((4, SOME_MISFIT), (8, MUCH_MISFIT)):
        if least > tolerated:
            consider(Form(ranked[:count]))
    if least > MUCH_MISFIT:
        consider(Form(best.form.hubs or ranked[:3], rotated=True))
    if least > 0.2:
        consider(replace(best.form, skewed=True))
    return best


def _misfit(proposal: Proposal, test: Fold) -> float:
    ratios = test.values - proposal.log_density(test.draws)
    return float(np.clip(ratios - np.median(ratios), -8, 8).var())


def _rank_hubs(fold: Fold) -> tuple[int, ...]:
    """Rank coordinates by two departures from normality, under which whitened draws and gradients are opposite."""
    scale, constant = fold.draws.std(axis=0), np.ones((len(fold.draws), 1))
    x, g = (fold.draws - fold.draws.mean(axis=0)) / scale, fold.gradients * scale
    mix = Mix(x, g, constant)
    spread, slope = mix.inward(x, constant)[0] ** 2, mix.gradient(g, constant) ** 2
    # A scale moves the balance of the two in other coordinates. The ratio is bounded, so a funnel's neck cannot rule.
    scales = np.argsort(-np.sum((x.T @ ((spread - slope) / (spread + slope + 0.5))) ** 2, axis=1))
    # A mean that many coordinates share has a gradient that is far from linear.
    features = np.hstack([constant, x])
    means = np.argsort(-(g - features @ regress(features, g)).var(axis=0))
    in_turn = np.column_stack([means[means != scales[0]], scales[1:]]).ravel()
    return tuple(dict.fromkeys([int(scales[0]), *in_turn.tolist()]))


def _features(hubs: Array, *, rich: bool = False) -> Array:
    """Return a smooth basis (n, f) in the hubs (n, m). It grows only linearly, so it is safe beyond the draws."""
    columns = [np.ones(len(hubs))]
    if hubs.shape[1]:
        first, *others = hubs.T.copy()
        columns += [first, *(np.sqrt(1 + (first - knot) ** 2) for knot in ((-2, -0.7, 0.7, 2) if rich else (-1, 1)))]
        steps = [(first - knot) / np.sqrt(2 + (first - knot) ** 2) for knot in ((-1.5, 0, 1.5) if rich else (0,))]
        for i, other in enumerate(others):
            bend = np.sqrt(4 + other * other)
            columns += [other, bend, *(other * step for step in steps)]
            if rich:
                columns += [other / bend * earlier for earlier in others[:i]]
    return np.array(columns).T
