"""What the experiments share: options, repetition, statistics and the report."""

from experiments.framework.command import Run, experiment
from experiments.framework.result import Figure, Result
from experiments.framework.stats import Estimate, Sample, estimate, ratio, select

__all__ = [
    "Estimate",
    "Figure",
    "Result",
    "Run",
    "Sample",
    "estimate",
    "experiment",
    "ratio",
    "select",
]
