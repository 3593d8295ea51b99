"""Number the clusters, and keep their count bounded."""

import polars as pl

from polars_regerr.reductions.state import PRIVATE

CLUSTER = f"{PRIVATE}cluster"
MOST_CLUSTERS = 2048


def cluster_key(cluster: pl.Expr, dtype: pl.DataType, seed: int) -> pl.Expr:
    """A cluster's number: the same in every process, and at least `MOST_CLUSTERS`."""
    if isinstance(dtype, pl.Categorical | pl.Enum):
        cluster = cluster.cast(pl.String)
    return cluster.hash(seed) | pl.lit(1 << 63, pl.UInt64)


def limit_clusters(frame: pl.DataFrame, column: str) -> pl.DataFrame:
    """Pool clusters at random once there are too many. A pool is a valid cluster too.

    Whether rows end up pooled depends only on how many clusters all of them hold, not
    on how they were split or in which order the parts arrive.
    """
    if column not in frame.columns:
        return frame
    cluster = frame[column]
    if (cluster < MOST_CLUSTERS).any() or cluster.n_unique() > MOST_CLUSTERS:
        return frame.with_columns(cluster % MOST_CLUSTERS)
    return frame
