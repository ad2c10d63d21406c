"""Saves and posts, in SQLite or PostgreSQL. It knows them only as bytes. Internal to the package."""

from jobserver.store._database import Conflict, Refused, StoreError
from jobserver.store._open import MEMORY, check_location, open_store
from jobserver.store._store import Commit, Found, Page, Store
from jobserver.store._worker import Request, Results, ThreadWorker, Worker

__all__ = ["MEMORY", "Commit", "Conflict", "Found", "Page", "Refused", "Request", "Results"]
__all__ += ["Store", "StoreError", "ThreadWorker", "Worker", "check_location", "open_store"]
