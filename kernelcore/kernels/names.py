"""The names of the basic kernels, apart from their code, so that checking a setting need not load the compiler."""

from typing import Literal, get_args

KernelName = Literal[
    "gaussian", "matern12", "matern32", "matern52", "inverse_multiquadric", "linear", "polynomial", "sigmoid"
]
KERNEL_NAMES: tuple[KernelName, ...] = get_args(KernelName)
