"""Simple slice finders to compare discovery with. Each returns its candidates' scores in order."""

from warnings import catch_warnings

import numpy as np
from scipy.special import logsumexp
from sklearn.decomposition import PCA, FastICA
from sklearn.exceptions import ConvergenceWarning
from sklearn.mixture import GaussianMixture
from sklearn.preprocessing import StandardScaler


def confident_errors(measurements, labels):
    return [measurements.probabilities[:, 1]]


def domino(measurements, labels, components=25, weight=10, rounds=30):
    """The mixture of Eyuboglu et al. (ICLR 2022), over the model's features, label and prediction.

    Components come in order of how far the prediction exceeds the label.
    """
    features = PCA(32, random_state=0).fit_transform(_standard(_layers(measurements)))
    truth, predicted = np.eye(2)[labels], measurements.probabilities
    random = np.random.default_rng(0)
    # Each component starts in one cell of the confusion matrix.
    cells = 2 * labels + predicted.argmax(axis=1)
    shares = (cells[:, None] == np.arange(components) % 4) + 1e-3 * random.random((len(cells), 1))
    shares = shares * random.random(shares.shape)
    for _ in range(rounds):
        shares /= shares.sum(axis=1, keepdims=True)
        sizes = shares.sum(axis=0)[:, None] + 1e-9
        means, of_truth, of_predicted = (shares.T @ x / sizes for x in (features, truth, predicted))
        variances = (shares.T @ features**2 / sizes - means**2).clip(min=1e-3)
        distances = (features[:, None] - means) ** 2 / variances + np.log(variances)
        logs = np.log(sizes.T) - distances.sum(axis=2) / 2
        logs += weight * np.log((truth @ of_truth.T) * (predicted @ of_predicted.T) + 1e-12)
        logs -= logsumexp(logs, axis=1, keepdims=True)
        shares = np.exp(logs)
    return logs.T[np.argsort(of_truth[:, 1] - of_predicted[:, 1])]


def mixture(measurements, labels, components=8):
    """A mixture on the negatives' features and score, in order of the components' mean score."""
    scores = measurements.probabilities[:, 1]
    features = PCA(16, random_state=0).fit_transform(_standard(_layers(measurements)))
    table = np.c_[_standard(features), 3 * _standard(scores[:, None])]
    fitted = GaussianMixture(components, covariance_type="diag", random_state=0)
    shares = fitted.fit(table[labels == 0]).predict_proba(table) + 1e-6 * scores[:, None]
    return shares.T[np.argsort(-fitted.means_[:, -1])]


def independent_components(measurements, labels):
    return _components(_layers(measurements), measurements, labels)


def components_with_statistics(measurements, labels):
    return _components(measurements.table, measurements, labels)


BASELINES = [confident_errors, domino, mixture, independent_components, components_with_statistics]


def _components(features, measurements, labels):
    """In order of their correlation with the score among the negatives."""
    # Components that are nearly normal never converge, and any rotation of them is as good.
    with catch_warnings(action="ignore", category=ConvergenceWarning):
        sources = FastICA(20, random_state=0, tol=0.01).fit_transform(_standard(features))
    scores = measurements.probabilities[labels == 0, 1]
    effects = np.corrcoef(scores, sources[labels == 0].T)[0, 1:]
    return (sources * np.sign(effects)).T[np.argsort(-np.abs(effects))]


def _layers(measurements):
    return np.c_[measurements.activations.means, measurements.activations.peaks]


def _standard(table):
    return StandardScaler().fit_transform(table.astype(float))
