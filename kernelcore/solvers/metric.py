"""Learning a `MetricExpansion`: its parameters, where they start, and what holds them down."""

import math
from typing import NamedTuple

import numpy as np

from kernelcore.jit.lanes import WIDTH
from kernelcore.kernels.metric import MetricExpansion, Profile, fill_derivatives
from kernelcore.solvers.fitting import Fit, candidate_rows, fit_trend
from kernelcore.solvers.marquardt import Quadratic, minimise
from kernelcore.solvers.normal import ROUNDING, rough_normal

# The factors on the squares of the parameters, for a ridge of 1. It is the directions that overfit, not the weights.
_ON_SLOPES = 1.0
_ON_DIRECTIONS = 12.0
_ON_PLACES = 0.3  # offsets and centres
_ON_WEIGHTS = 0.06

_STRIDE = 10.0
_SAMPLED_ROWS = 16  # one in so many
_STATIC_STEPS = 60
_STATIC_GAIN = 0.005


class Shape(NamedTuple):
    """The profile of an expansion, and how many directions it has."""

    profile: Profile
    rank: int

    @property
    def terms(self) -> int:
        """A Gaussian expansion spreads its terms over all the directions, and the others have one for each."""
        return 4 + 2 * self.rank if self.profile == "gaussian" else self.rank


class Derivatives(NamedTuple):
    """Of an expansion's value at each sample, a row each."""

    by_parameter: np.ndarray  # padded with columns of zeros
    by_projection: np.ndarray  # times the expansion's matrix, these are the derivatives by the columns


def _padded(count: int) -> int:
    return count + -count % WIDTH


def whitening(x: np.ndarray, floor: float) -> np.ndarray:
    """The matrix that gives centred columns uncorrelated features. Those with variances below `floor` stay small."""
    variances, directions = np.linalg.eigh(np.atleast_2d(np.cov(x, rowvar=False, bias=True)))
    return directions / np.sqrt(np.maximum(variances, 0) + floor)


class Coordinates:
    """Maps a vector of parameters, each of a size near 1, to an expansion on the columns of `x`.

    The directions combine the features (x - mean) @ `whitening`, or those of them that are marked `seen`. The linear
    part is a change to `trend`, a linear fit of `y`. It and the weights are in units of the error of that fit.
    """

    def __init__(
        self, shape: Shape, x: np.ndarray, y: np.ndarray, trend: Fit, whitening: np.ndarray, seen: np.ndarray
    ) -> None:
        self._shape = shape
        self._x = x
        self._seen = seen
        self._trend = trend
        self._residual = y - self._trend.bias - x @ self._trend.slopes
        self._unit = float(self._residual.std()) + 1e-12 * float(y.std()) + 1e-100
        # The last feature is the constant.
        self._to_features = np.column_stack([whitening, np.zeros(len(whitening))])
        self._at_origin = np.append(-x.mean(axis=0) @ whitening, 1.0)
        self._first_weight = (shape.rank + 1) * len(self._at_origin)
        self._first_centre = self._first_weight + shape.terms
        self.own_features = self.features(x)
        self._to_affine = np.vstack([self._to_features, self._at_origin]).T
        self._trend_row = np.append(trend.slopes, trend.bias)

    def features(self, x: np.ndarray) -> np.ndarray:
        """The features of each sample, as `derivatives` takes them."""
        features = np.zeros((len(x), _padded(len(self._at_origin))))
        features[:, : len(self._at_origin)] = x @ self._to_features + self._at_origin
        return features

    def with_first_columns(self, features: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """The features of samples whose first columns have changed. The whitening must keep those apart."""
        count = columns.shape[1]
        features = features.copy()
        features[:, :count] = columns @ self._to_features[:count, :count] + self._at_origin[:count]
        return features

    def start(self) -> np.ndarray:
        """Parameters to start from. A few directions are those in which the linear fit's error curves most."""
        profile, rank = self._shape
        features = self.own_features[:, : len(self._seen)] * self._seen
        random = np.random.default_rng(0)
        directions = random.standard_normal((rank, features.shape[1]))
        if profile == "gaussian" or rank <= 2:
            curvatures, principal = np.linalg.eigh((features.T * self._residual) @ features)
            principal = principal.T[np.argsort(-np.abs(curvatures))[: min(rank, self._seen.sum())]]
            directions[: len(principal)] = principal
        directions *= self._seen / ((features @ directions.T).std(axis=0)[:, None] + 1e-3)
        if profile == "gaussian":
            t = features @ directions.T
            offsets = np.zeros(rank)
            centres = 0.8 * np.resize(t[candidate_rows(t, self._shape.terms)], (self._shape.terms, rank))
        else:
            offsets = 0.7 * random.standard_normal(rank)
            centres = np.empty(0)
        matrix = np.vstack([np.zeros(len(self._at_origin)), np.column_stack([directions, offsets])])
        return self._with_best_weights(np.concatenate([matrix.ravel(), np.zeros(self._shape.terms), centres.ravel()]))

    def _with_best_weights(self, parameters: np.ndarray) -> np.ndarray:
        """Fit the linear part and the weights alone. Terms of no weight would let the penalty erase the directions."""
        function = self.expansion(parameters)
        linear = np.r_[: len(self._at_origin), self._first_weight : self._first_centre]
        derivatives = self.derivatives(function, self.own_features, function.project(self._x))
        design = derivatives.by_parameter[:, linear] / self._unit
        normal = design.T @ design + np.eye(len(linear))
        parameters[linear] = np.linalg.solve(normal, self._residual / self._unit @ design)
        return parameters

    def nearly_linear(self, parameters: np.ndarray) -> np.ndarray:
        """The same directions and centres, with the trend as the linear part and no weights."""
        parameters = parameters.copy()
        parameters[: len(self._at_origin)] = 0
        parameters[self._first_weight : self._first_centre] = 0
        return parameters

    def penalties(self, ridge: float) -> np.ndarray:
        """The factor on each parameter's square in a cost that is the logarithm of a sum of squares."""
        profile, rank = self._shape
        matrix = np.tile(np.append(np.where(self._seen, _ON_DIRECTIONS, 1e15), _ON_PLACES), (rank + 1, 1))
        matrix[0] = _ON_SLOPES
        centres = np.full(self._shape.terms * rank * (profile == "gaussian"), _ON_PLACES)
        return ridge / len(self._x) * np.concatenate([matrix.ravel(), np.full(self._shape.terms, _ON_WEIGHTS), centres])

    def expansion(self, parameters: np.ndarray) -> MetricExpansion:
        """The function that the parameters stand for."""
        affine = parameters[: self._first_weight].reshape(self._shape.rank + 1, -1) @ self._to_affine
        affine[0] = self._unit * affine[0] + self._trend_row
        weights = self._unit * parameters[self._first_weight : self._first_centre]
        centres = parameters[self._first_centre :].reshape(-1, self._shape.rank)
        return MetricExpansion(self._shape.profile, affine[:, :-1].copy(), affine[:, -1].copy(), centres, weights)

    def parameters(self, function: MetricExpansion) -> np.ndarray:
        """The inverse of `expansion`, to go on from a function of this shape that was fitted to other samples."""
        affine = np.column_stack([function.matrix, function.offsets])
        affine[0] -= self._trend_row
        affine[0] /= self._unit
        directions = np.linalg.solve(self._to_affine.T, affine.T).T
        directions[1:, :-1] *= self._seen
        return np.concatenate([directions.ravel(), function.weights / self._unit, function.centres.ravel()])

    def derivatives(self, function: MetricExpansion, features: np.ndarray, projected: np.ndarray) -> Derivatives:
        """Differentiate an expansion at samples, given their features and its projections of them."""
        by_parameter = np.empty((len(features) + 1, _padded(self._first_centre + function.centres.size)))
        by_projection = np.empty((len(features), len(projected)))
        terms = function.code, projected, function.terms(projected), function.centres, function.weights, self._unit
        by_term = np.zeros(by_parameter.shape[1])
        fill_derivatives(*terms, features, len(self._at_origin), by_term, by_projection, by_parameter)
        return Derivatives(by_parameter[:-1], by_projection)


class Errors:
    """Residuals whose sum of squares enters a cost by its logarithm, which weighs it by its own level of noise."""

    def __init__(self, residuals: np.ndarray, weight: float = 1.0) -> None:
        self.residuals = residuals
        self.weight = weight
        self.squares = float(residuals @ residuals) + 1e-20  # so that an exact fit has a logarithm


def penalised_cost(parameters: np.ndarray, penalties: np.ndarray, errors: list[Errors]) -> float:
    """The penalties times the squared parameters, plus the weighted logarithm of each sum of squares."""
    return float(penalties @ parameters**2 + sum(own.weight * math.log(own.squares) for own in errors))


def penalised_quadratic(
    parameters: np.ndarray, penalties: np.ndarray, errors: list[Errors], jacobians: list[np.ndarray]
) -> Quadratic:
    """The shape of that cost, given the derivatives of the fitted values. The first errors set the length of a step."""
    count = len(parameters)
    curvature = np.diag(penalties)
    descent = -penalties * parameters
    sizes = []
    for own, jacobian in zip(errors, jacobians, strict=True):
        squares = own.squares
        # Single precision serves where the penalties swamp its rounding errors, which a few of the rows tell.
        sample = jacobian[::_SAMPLED_ROWS].ravel()
        is_damped = ROUNDING * _SAMPLED_ROWS * (sample @ sample) / count / squares < penalties.min()
        normal = rough_normal(jacobian, count) if is_damped else jacobian[:, :count].T @ jacobian[:, :count]
        sizes.append(normal.trace() / count / squares)
        normal *= own.weight / squares
        curvature += normal
        descent += own.weight / squares * (own.residuals @ jacobian)[:count]
    return Quadratic(curvature, descent, np.diag(np.full(count, _STRIDE * sizes[0])))


class _StaticCost:
    def __init__(self, coordinates: Coordinates, x: np.ndarray, y: np.ndarray) -> None:
        self._coordinates = coordinates
        self._x = x
        self._y = y
        self._penalties = coordinates.penalties(1.0)

    def __call__(self, parameters: np.ndarray) -> tuple[float, np.ndarray]:
        residuals = self._y - self._coordinates.expansion(parameters)(self._x)
        return penalised_cost(parameters, self._penalties, [Errors(residuals)]), residuals

    def linearise(self, parameters: np.ndarray, residuals: np.ndarray) -> Quadratic:
        function = self._coordinates.expansion(parameters)
        features = self._coordinates.own_features
        jacobian = self._coordinates.derivatives(function, features, function.project(self._x)).by_parameter
        return penalised_quadratic(parameters, self._penalties, [Errors(residuals)], [jacobian])


def fit_metric(shape: Shape, x: np.ndarray, y: np.ndarray) -> MetricExpansion:
    """Fit an expansion to a table by penalised least squares, with the columns in any units."""
    scales = np.where(np.ptp(x, axis=0) > 0, x.std(axis=0), 1.0)
    to_features = whitening(x / scales, 1.0) / scales[:, None]
    trend = fit_trend(x / scales, y)
    trend = trend._replace(slopes=trend.slopes / scales)
    coordinates = Coordinates(shape, x, y, trend, to_features, np.ones(x.shape[1], bool))
    cost = _StaticCost(coordinates, x, y)
    return coordinates.expansion(minimise(cost, coordinates.start(), steps=_STATIC_STEPS, least_gain=_STATIC_GAIN))
