"""Makes several processes one server, through Redis or Valkey (the "engine"). Internal to the package."""

from jobserver.cluster._directory import ClusterDirectory

__all__ = ["ClusterDirectory"]
