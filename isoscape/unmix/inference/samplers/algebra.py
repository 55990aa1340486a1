"""Small matrices in batches. The last axis is the batch, so the inner loops vectorise."""

import numpy as np

from isoscape.unmix.inference.samplers.compiling import internal


@internal
def factor(matrices: np.ndarray) -> None:
    """Replace the lower triangles of (row, column, batch) matrices by their Cholesky factors."""
    size, _, batch = matrices.shape
    for row in range(size):
        for column in range(row + 1):
            for inner in range(column):
                for i in range(batch):
                    matrices[row, column, i] -= matrices[row, inner, i] * matrices[column, inner, i]
            if column < row:
                for i in range(batch):
                    matrices[row, column, i] /= matrices[column, column, i]
        for i in range(batch):
            matrices[row, row, i] = np.sqrt(matrices[row, row, i])


@internal
def solve_lower(factors: np.ndarray, vectors: np.ndarray) -> None:
    """Divide (row, batch) vectors by Cholesky factors, in place."""
    size, batch = vectors.shape
    for row in range(size):
        for column in range(row):
            for i in range(batch):
                vectors[row, i] -= factors[row, column, i] * vectors[column, i]
        for i in range(batch):
            vectors[row, i] /= factors[row, row, i]


@internal
def solve_upper(factors: np.ndarray, vectors: np.ndarray) -> None:
    """Divide (row, batch) vectors by the transposes of Cholesky factors, in place."""
    size, batch = vectors.shape
    for row in range(size - 1, -1, -1):
        for column in range(row + 1, size):
            for i in range(batch):
                vectors[row, i] -= factors[column, row, i] * vectors[column, i]
        for i in range(batch):
            vectors[row, i] /= factors[row, row, i]


@internal
def root(matrix: np.ndarray) -> np.ndarray:
    """Give the Cholesky factor of one matrix."""
    lower = np.zeros(matrix.shape)
    for row in range(len(matrix)):
        for column in range(row + 1):
            rest = matrix[row, column]
            for inner in range(column):
                rest -= lower[row, inner] * lower[column, inner]
            lower[row, column] = np.sqrt(rest) if row == column else rest / lower[column, column]
    return lower


@internal
def inverse_root(lower: np.ndarray) -> np.ndarray:
    """Give the transposed inverse of a Cholesky factor, whose `square` is the matrix's inverse."""
    upper = np.zeros(lower.shape)
    for row in range(len(lower)):
        for column in range(row, len(lower)):
            rest = 1.0 if row == column else 0.0
            for inner in range(row, column):
                rest -= lower[column, inner] * upper[row, inner]
            upper[row, column] = rest / lower[column, column]
    return upper


@internal
def square(matrix: np.ndarray) -> np.ndarray:
    """Multiply a matrix by its transpose."""
    result = np.empty((len(matrix), len(matrix)))
    for row in range(len(matrix)):
        for column in range(row + 1):
            total = 0.0
            for i in range(matrix.shape[1]):
                total += matrix[row, i] * matrix[column, i]
            result[row, column] = result[column, row] = total
    return result


@internal
def product(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Multiply two matrices. At these sizes a call to BLAS costs more than the sums."""
    result = np.zeros((left.shape[0], right.shape[1]))
    for row in range(left.shape[0]):
        for inner in range(left.shape[1]):
            weight = left[row, inner]
            for i in range(right.shape[1]):
                result[row, i] += weight * right[inner, i]
    return result


@internal
def normals(rng: np.random.Generator, rows: int, columns: int) -> np.ndarray:
    """Draw a matrix of standard normal values."""
    result = np.empty((rows, columns))
    for row in range(rows):
        for column in range(columns):
            result[row, column] = rng.standard_normal()
    return result


@internal
def gamma(rng: np.random.Generator, shape: float) -> float:
    """Draw a gamma variable of rate 1. One call site keeps its long code from being repeated."""
    return rng.standard_gamma(shape)


@internal
def log_gamma_draw(rng: np.random.Generator, shape: float) -> float:
    """Draw the logarithm of a gamma variable, without underflow when the shape is small."""
    if shape >= 1:
        return np.log(gamma(rng, shape))
    return np.log(gamma(rng, shape + 1)) + np.log(rng.random()) / shape


@internal
def to_shares(coordinates: np.ndarray, basis: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Give the (source, target) shares at log-ratio coordinates, and their logarithms."""
    sources, batch = basis.shape[1], coordinates.shape[1]
    logs, shares = np.zeros((sources, batch)), np.empty((sources, batch))
    for source in range(sources):
        for axis in range(len(basis)):
            weight = basis[axis, source]
            for i in range(batch):
                logs[source, i] += weight * coordinates[axis, i]
    for i in range(batch):
        largest, total = logs[0, i], 0.0
        for source in range(1, sources):
            largest = max(largest, logs[source, i])
        for source in range(sources):
            shares[source, i] = np.exp(logs[source, i] - largest)
            total += shares[source, i]
        level = largest + np.log(total)
        for source in range(sources):
            shares[source, i] /= total
            logs[source, i] -= level
    return shares, logs


@internal
def weigh(shares: np.ndarray, contents: np.ndarray) -> np.ndarray:
    """Give (row, source, target) weights: the shares of each element rather than of the mass."""
    sources, batch = shares.shape
    weights = np.empty((len(contents), sources, batch))
    totals = product(contents, shares)
    for row in range(len(contents)):
        for source in range(sources):
            content = contents[row, source]
            for i in range(batch):
                weights[row, source, i] = shares[source, i] * content / totals[row, i]
    return weights


def scored(count: int) -> slice:
    """Give those of some successive draws at which the targets' likelihoods are kept."""
    return slice(None, None, max(count // 25, 1))


@internal
def record(shares: np.ndarray, draws: np.ndarray, draw: int) -> None:
    """Store (source, target) shares in (target, source, draw) order."""
    for source in range(shares.shape[0]):
        for i in range(shares.shape[1]):
            draws[i, source, draw] = shares[source, i]


def covariance_roots(points: np.ndarray) -> np.ndarray:
    """Give roots of the covariances of (target, axis, draw) points, none of them singular."""
    centred = points - points.mean(axis=-1, keepdims=True)
    covariances = centred @ centred.transpose(0, 2, 1) / points.shape[-1]
    floors = 1e-6 * np.einsum("ijj->i", covariances) + 1e-20
    return np.linalg.cholesky(covariances + floors[:, None, None] * np.eye(points.shape[1]))
