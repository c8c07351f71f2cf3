"""The model of river_pipeline.yaml."""

from river import anomaly, compose, preprocessing


def half_space_trees(window_size: int) -> compose.Pipeline:
    """Return a new model for one key. The seed matters: a restore replays events through it."""
    trees = anomaly.HalfSpaceTrees(n_trees=5, height=5, window_size=window_size, seed=0)
    return preprocessing.MinMaxScaler() | trees
