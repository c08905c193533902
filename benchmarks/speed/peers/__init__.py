"""One job from a real broker, run by wattkeep, Bytewax, Quix Streams and Faust."""

from collections.abc import Iterator

from benchmarks.speed.figures import Figure


def figures(quick: bool) -> Iterator[Figure]:
    # Each engine's process imports this package, and must load neither pandas nor the test servers.
    from benchmarks.speed.peers.comparison import compare

    return compare(quick)
