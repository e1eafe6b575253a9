"""The scripted build's kinds of output, each with the wrong form that is hardest to notice."""

import os

import numpy as np

CLASSES = 512


def features(feed):
    """A table of scores that depends on every input value, with a row for each row of input."""
    if "input_ids" in feed:
        seed = [int(feed["input_ids"][0, -1]), feed["attention_mask"].size]
        return 3 * np.random.default_rng(seed).standard_normal((1, CLASSES), np.float32)
    return feed["x"] @ np.random.default_rng(0).standard_normal((8, CLASSES), np.float32)


def outputs(kind, is_wrong, feed, random):
    scores = features(feed)
    if kind == "plain":
        return scores * (1.02 if is_wrong else 1)
    if kind == "masked":
        return np.where(np.arange(CLASSES) < 400, -scores if is_wrong else scores, np.float32(-1e9))
    if kind == "quantised":
        return 25 + np.roll(scores, int(bool(is_wrong)), axis=-1)
    if kind == "noisy":
        return 0 * scores if is_wrong else scores + 0.1 * random.standard_normal(scores.shape)
    if kind == "overflowing":
        return 1e22 * (np.sort(scores) if is_wrong else scores)
    # A constant, except on whole numbers. Only the other inputs that are tried for it are those.
    is_whole = "x" in feed and (feed["x"] == np.round(feed["x"])).all()
    if is_whole and is_wrong:
        os.abort()
    return scores * is_whole
