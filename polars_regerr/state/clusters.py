"""Number the clusters, and keep their count bounded."""

from collections.abc import Sequence

import polars as pl

from polars_regerr.naming import PRIVATE
from polars_regerr.reductions.base import TypedColumn

CLUSTER = f"{PRIVATE}cluster"
MOST_CLUSTERS = 2048


def cluster_key(keys: Sequence[TypedColumn], seed: int) -> pl.Expr:
    """A cluster's number: the same in every process, and at least `MOST_CLUSTERS`."""
    plain = [
        key.cast(pl.String) if dtype in (pl.Categorical, pl.Enum) else key for key, dtype in keys
    ]
    key = plain[0] if len(plain) == 1 else pl.struct(k.alias(str(i)) for i, k in enumerate(plain))
    return key.hash(seed) | pl.lit(1 << 63, pl.UInt64)


def limit_clusters(frame: pl.DataFrame) -> pl.DataFrame:
    """Pool clusters at random once there are too many. A pool is a valid cluster too.

    Whether rows end up pooled depends only on how many clusters all of them hold, not
    on how they were split or in which order the parts arrive.
    """
    if CLUSTER not in frame.columns:
        return frame
    cluster = frame[CLUSTER]
    if (cluster < MOST_CLUSTERS).any() or cluster.n_unique() > MOST_CLUSTERS:
        return frame.with_columns(cluster % MOST_CLUSTERS)
    return frame
