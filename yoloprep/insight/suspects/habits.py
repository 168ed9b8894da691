"""What a model usually does on this dataset, learnt from where it agrees with the labels.

A disagreement is a suspect in so far as the model is usually right in such cases.
"""

import numpy as np

MOST_EXAMPLES = 100_000
PRIOR_WEIGHT = 0.5  # keeps a small dataset's coefficients near the given ones
CLASS_PRIOR = 3.0  # cases of each outcome that a class is taken to have had as expected
MOST_CLASS_OFFSET = 1.5  # so that a class that is badly labelled throughout still shows
TAIL_FREEDOM = 5  # of Student's distribution
LEAST_FIT_SPREAD = 0.25
LOOSE_FIT = (0.0, 0.7)  # the mean and the spread of the logit of a loose box's IoU


def logit(shares: np.ndarray) -> np.ndarray:
    shares = np.clip(shares, 0.002, 0.998)
    return np.asarray(np.log(shares / (1 - shares)))


def logistic(log_odds: np.ndarray) -> np.ndarray:
    return np.asarray(1 / (1 + np.exp(-np.clip(log_odds, -30, 30))))


def log_odds_of_agreeing(
    features: list[np.ndarray], prior: list[float], agrees: np.ndarray, classes: np.ndarray
) -> np.ndarray:
    """By logistic regression, with an offset for each class. `prior` has the intercept, and then a slope a feature."""
    rows = np.column_stack([np.ones(len(agrees), np.float32), *features])
    sample = slice(None, None, len(rows) // MOST_EXAMPLES + 1)
    log_odds = rows @ _fitted(rows[sample].astype(np.float64), agrees[sample], np.array(prior, np.float64))
    expected = logistic(log_odds)

    def excess(seen: np.ndarray, chances: np.ndarray) -> np.ndarray:
        return np.asarray(
            np.log(np.bincount(classes, seen) + CLASS_PRIOR) - np.log(np.bincount(classes, chances) + CLASS_PRIOR)
        )

    offsets = excess(agrees, expected) - excess(~agrees, 1 - expected)
    return np.asarray(log_odds + offsets.clip(-MOST_CLASS_OFFSET, MOST_CLASS_OFFSET)[classes])


def _fitted(rows: np.ndarray, outcomes: np.ndarray, prior: np.ndarray) -> np.ndarray:
    """By Newton's method from zero, where it does not overshoot."""
    weights = np.zeros(len(prior))
    for _ in range(12):
        chances = logistic(rows @ weights)
        slope = rows.T @ (outcomes - chances) - PRIOR_WEIGHT * (weights - prior)
        curvature = (rows.T * (chances * (1 - chances))) @ rows + PRIOR_WEIGHT * np.eye(len(prior))
        weights += np.linalg.solve(curvature, slope)
    return weights


def log_odds_of_loose(features: list[np.ndarray], ious: np.ndarray) -> np.ndarray:
    """How much better a loose label explains each IoU than the model's usual error does."""
    if not len(ious):
        return np.zeros(0)
    fits = logit(ious)
    rows = np.column_stack([each - each.mean() for each in features])
    middle = np.median(fits)
    slopes = np.linalg.solve(rows.T @ rows + PRIOR_WEIGHT * np.eye(len(features)), rows.T @ (fits - middle))
    errors = fits - rows @ slopes
    errors -= np.median(errors)
    spread = max(1.4826 * float(np.median(np.abs(errors))), LEAST_FIT_SPREAD)
    as_usual = -(TAIL_FREEDOM + 1) / 2 * np.log1p((errors.clip(max=0) / spread) ** 2 / TAIL_FREEDOM) - np.log(spread)
    loose_mean, loose_spread = LOOSE_FIT
    as_loose = -0.5 * ((fits - loose_mean).clip(min=0) / loose_spread) ** 2 - np.log(loose_spread)
    return np.asarray(as_loose - as_usual)
