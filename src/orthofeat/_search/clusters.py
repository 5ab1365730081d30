"""How much the noise that a cluster's rows share weakens the evidence for each term."""

import numpy as np

from orthofeat._core.arrays import TINY, Array
from orthofeat._features.matrix import FeatureMatrix
from orthofeat._search.hessians import Hessians
from orthofeat._search.posterior import Posterior
from orthofeat._search.sample import Sample


def _members(sample: Sample) -> Array:
    """Return a mask of the rows of each cluster, after many clusters have been merged into few."""
    assert sample.splits.clusters is not None
    clusters = sample.splits.clusters % sample.settings.cluster_sets
    return np.asarray(clusters[:, None] == np.arange(clusters.max() + 1))


def with_clusters_left_out(
    sample: Sample, posterior: Posterior | None, slopes: Array, curvature: Array
) -> Array:
    """Return the rows' slopes, with each cluster's mean as in a fit without the cluster.

    A few terms can fit the levels of a few clusters, and would then hide that those are noise.
    """
    if posterior is None:
        return slopes
    is_member, matrix = _members(sample), FeatureMatrix(posterior.plan, sample.part.X)
    slopes = slopes.copy()
    for k, (of_output, weights) in enumerate(zip(slopes.T, curvature.T, strict=True)):
        by_cluster = is_member * weights[:, None]
        totals = by_cluster.sum(axis=0) + TINY
        means = np.vstack([matrix.transposed_dot(by_cluster), totals]) / totals
        leverages = np.minimum(
            totals * posterior.variances_at(means.T, k), sample.settings.most_leverage
        )
        of_output += by_cluster @ (of_output @ is_member / totals * leverages / (1 - leverages))
    return slopes


def score_variances(
    sample: Sample, matrix: FeatureMatrix, slopes: Array, hessians: Hessians
) -> tuple[Array, Array]:
    """Return the variance of each centred term's score between the clusters, and its curvature.

    If the rows of a cluster are independent, their ratio is the noise. A term that is constant
    within clusters has a far higher ratio, by the factor that surveys call the design effect.
    """
    is_member = _members(sample)
    shares, variances, curvatures = sample.weights @ is_member / sample.count, 0.0, 0.0
    for of_output, hessian in zip(slopes.T, hessians.matrices, strict=True):
        by_cluster, means = is_member * of_output[:, None], hessian[-1, :-1] / hessian[-1, -1]
        scores = matrix.transposed_dot(by_cluster) - np.outer(means, by_cluster.sum(axis=0))
        variances += np.square(scores - np.outer(scores.sum(axis=1), shares)).sum(axis=1)
        curvatures += (hessian.diagonal()[:-1] - means * hessian[-1, :-1]).astype(np.float64)
    return np.asarray(variances / (1 - shares @ shares or 1)), np.asarray(
        curvatures * hessians.unit
    )
