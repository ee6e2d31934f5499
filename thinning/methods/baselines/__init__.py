"""The thinning methods in common use, behind the same interface as the support-vector ones."""

from thinning.methods.baselines.methods import prepare

__all__ = ["prepare"]
