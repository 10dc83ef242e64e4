"""A private instance for tests: the `batchyard_cluster` fixture, and `Cluster` behind it."""

__all__ = ["Cluster"]

# pytest imports this package in every project that has Batchyard installed, used or not.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from batchyard.testing.cluster import Cluster
else:

    def __getattr__(name):
        if name not in __all__:
            raise AttributeError(f"module 'batchyard.testing' has no attribute {name!r}")
        from batchyard.testing.cluster import Cluster

        return Cluster
