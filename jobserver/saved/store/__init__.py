"""Saves, posts and tasks in SQLite or PostgreSQL. It knows them only as bytes."""

from jobserver.saved.store._database import Conflict, Refused, StoreError
from jobserver.saved.store._location import MEMORY, check_location
from jobserver.saved.store._open import open_store
from jobserver.saved.store._store import Check, Commit, Found, Page, Store
from jobserver.saved.store._worker import Request, Results, ThreadWorker, Worker

__all__ = ["MEMORY", "Check", "Commit", "Conflict", "Found", "Page", "Refused", "Request", "Results"]
__all__ += ["Store", "StoreError", "ThreadWorker", "Worker", "check_location", "open_store"]
