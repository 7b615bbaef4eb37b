"""Statistics over cases: spread, agreement of measures, and paired comparison of runs."""

from collections.abc import Sequence

import numpy as np
from scipy import stats

LIMITS_OF_AGREEMENT_SD = 1.96
BOOTSTRAP_SAMPLES = 5000


def describe(values: Sequence[float | None]) -> dict[str, float | int | None]:
    """The mean, sample SD, median and count of the values that exist."""
    known = [value for value in values if value is not None]
    return {
        "mean": float(np.mean(known)) if known else None,
        "sd": float(np.std(known, ddof=1)) if len(known) > 1 else None,
        "median": float(np.median(known)) if known else None,
        "count": len(known),
    }


def agreement(true: Sequence[float], predicted: Sequence[float]) -> dict[str, float | int | None]:
    """Pearson's r, the regression of predicted on true, and Bland-Altman's bias and limits of predicted minus true."""
    result: dict[str, float | int | None] = {"count": len(true)}
    result |= dict.fromkeys(("pearson_r", "slope", "intercept", "bias", "lower_limit", "upper_limit"))
    differences = np.subtract(predicted, true)
    if len(true) > 0:
        result["bias"] = float(differences.mean())
    if len(true) > 1:
        half_width = LIMITS_OF_AGREEMENT_SD * differences.std(ddof=1)
        result |= {
            "lower_limit": float(differences.mean() - half_width),
            "upper_limit": float(differences.mean() + half_width),
        }
    if len(true) > 2 and np.ptp(true) > 0:  # any two points lie on a line
        line = stats.linregress(true, predicted)
        result |= {"slope": float(line.slope), "intercept": float(line.intercept)}
        result["pearson_r"] = float(line.rvalue) if np.ptp(predicted) > 0 else None
    return result


def bootstrap_interval(values: Sequence[float], seed: int = 0) -> tuple[float, float] | None:
    """The 95 % percentile interval of the mean."""
    if len(values) < 2:
        return None
    means = np.random.default_rng(seed).choice(values, (BOOTSTRAP_SAMPLES, len(values))).mean(1)
    low, high = np.percentile(means, [2.5, 97.5])
    return float(low), float(high)


def paired_p_value(first: Sequence[float], second: Sequence[float]) -> float | None:
    """Wilcoxon's two-sided signed-rank test. Runs that agree on every case give 1."""
    if not first:
        return None
    return float(stats.wilcoxon(second, first).pvalue) if np.any(np.not_equal(first, second)) else 1.0


def holm(p_values: Sequence[float]) -> list[float]:
    """Holm's step-down adjustment, in the order given."""
    order = np.argsort(p_values)
    adjusted = np.empty(len(order))
    adjusted[order] = np.minimum(1, np.maximum.accumulate(np.take(p_values, order) * np.arange(len(order), 0, -1)))
    return adjusted.tolist()
