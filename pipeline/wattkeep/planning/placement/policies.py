"""The placement policies, by name."""

from pathlib import Path

from wattkeep.model.errors import InputError, unknown
from wattkeep.planning.placement.cluster import Cluster
from wattkeep.planning.placement.gfgd import Caution, Gfgd
from wattkeep.planning.placement.scans import BestFit, Fgd, Policy, Pwr, Random
from wattkeep.planning.placement.weights import Weights, load_weights

POLICIES = ("random", "best-fit", "fgd", "pwr", "gfgd")


def placement_policy(
    name: str,
    cluster: Cluster,
    weights: Weights | str | Path = "default",
    seed: int = 0,
    caution: Caution | None = None,
) -> Policy:
    """Only `gfgd` takes `weights` and `caution`, and only `random` the seed. Raises InputError."""
    if name not in POLICIES:
        raise InputError(unknown("policy", name, POLICIES))
    if name == "gfgd":
        return Gfgd(
            cluster, weights if isinstance(weights, Weights) else load_weights(weights), caution
        )
    if name == "random":
        return Random(cluster, seed)
    return (
        BestFit(cluster) if name == "best-fit" else Fgd(cluster) if name == "fgd" else Pwr(cluster)
    )
