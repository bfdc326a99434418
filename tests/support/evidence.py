"""The Gaussian marginal likelihood, maximised directly: the reference for every LogME."""

import numpy as np
from scipy.linalg import cho_factor, cho_solve
from scipy.optimize import minimize


def direct_evidence(features, targets):
    """Evidence per entry and alpha/beta, for columns drawn from N(0, FF'/alpha + I/beta)."""
    targets = targets.reshape(len(features), -1).astype(float)
    count, columns = targets.shape
    kernel = features @ features.T
    signal = np.log(np.mean(targets**2) / np.trace(kernel) * count)
    noise = np.log(np.mean(targets**2))

    def loss(logs):
        covariance = kernel * np.exp(logs[0]) + np.eye(count) * np.exp(logs[1])
        factor = cho_factor(covariance)
        fit = (targets * cho_solve(factor, targets)).sum() / columns
        return (fit + 2 * np.log(np.diag(factor[0])).sum() + count * np.log(2 * np.pi)) / count / 2

    bounds = [(signal - 20, signal + 6), (noise - 18, noise + 3)]
    starts = [(signal, noise - 8), (signal - 1, noise - 1), (signal - 8, noise)]
    options = {'ftol': 1e-14, 'gtol': 1e-9}
    runs = [minimize(loss, s, method='L-BFGS-B', bounds=bounds, options=options) for s in starts]
    best = min(runs, key=lambda run: run.fun)
    return -best.fun, np.exp(best.x[1] - best.x[0])


def direct_logme(features, targets):
    return np.mean([direct_evidence(features, column)[0] for column in targets.T])
