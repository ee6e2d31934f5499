"""The kernel with an ensemble's own uncertainty mixed in.

A member's anomaly is its background less the mean of all members. The products of the anomalies at two places say how
large the forecast's error is there today, and how the two errors are tied. With a few dozen members that is noisy, most
of all far apart. So it is tapered with distance, and mixed with the learnt kernel.
"""

import numpy as np

from kernelcore.jit.decorators import compiled
from kernelcore.jit.lanes import WIDTH, aligned_empty, load, spread, store
from kernelcore.kernels.basic import GAUSSIAN
from kernelcore.kernels.two_scales import TwoScales
from thinning.tessellation.offsets import kernel_gram

_SHARE = 0.5  # of the ensemble in the mix; more follows the day's flow more closely, and its sampling noise too
_TAPER = 2.3  # the Gaussian taper's width, in lengths of the kernel; a wider one also lets in more of that noise


def scaled_anomalies(anomalies: np.ndarray, scales: np.ndarray, run: slice) -> np.ndarray:
    """Anomalies (point, variable, member) scaled to the learnt kernel's variance of 1, over a run of points."""
    scaled = anomalies / scales[:, None].astype(np.float32)
    variance = np.square(scaled[run]).sum(axis=2).mean(dtype=np.float64)
    return scaled / np.float32(variance**0.5) if variance > 0 else scaled[:, :, :0]


@compiled
def with_ensemble(
    gram: np.ndarray,
    kernel: TwoScales,
    offsets: np.ndarray,
    anomalies: np.ndarray,
    sites: np.ndarray,
    site_anomalies: np.ndarray,
    weight: float,
) -> np.ndarray:
    """The mix, given the learnt kernel's `gram` between some offsets and sites.

    The anomalies are (offset, member) and (member, site), and their products are multiplied by `weight`.
    """
    taper = kernel_gram((GAUSSIAN, _TAPER * kernel.length, 3, 1.0), offsets, sites)
    mixed = aligned_empty(len(gram), gram.shape[1], gram)
    for first in range(0, gram.shape[1], WIDTH):
        for i in range(len(gram)):
            products = spread(gram.dtype.type(0))
            for member in range(len(site_anomalies)):
                products += load(site_anomalies[member], first) * anomalies[i, member]
            ensemble = products * load(taper[i], first) * (_SHARE * weight)
            store(mixed[i], first, load(gram[i], first) * (1 - _SHARE) + ensemble)
    return mixed
