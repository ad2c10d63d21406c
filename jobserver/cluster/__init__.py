"""Makes several processes one server, through Redis or Valkey, which messages call the "engine"."""

from jobserver.cluster._directory import ClusterDirectory

__all__ = ["ClusterDirectory"]
