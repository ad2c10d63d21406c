"""Rooms that outlive their process: their transactions, commits, loading and waking, and the store.

`SavedRoom` is public, as `jobserver` exports it. The rest is internal to the package.
"""

from jobserver.saved._core import raise_error
from jobserver.saved._format import Save, unpack_post, unseal
from jobserver.saved._loader import RoomLoader
from jobserver.saved._room import SavedRoom
from jobserver.saved._runner import SavedRunner
from jobserver.saved._vault import Change, user_key
from jobserver.saved.store import MEMORY, Refused, Store, StoreError, ThreadWorker, Worker, check_location, open_store

__all__ = ["SavedRoom"]
__all__ += ["MEMORY", "Change", "Refused", "RoomLoader", "Save", "SavedRunner", "Store", "StoreError", "ThreadWorker"]
__all__ += ["Worker", "check_location", "open_store", "raise_error", "unpack_post", "unseal", "user_key"]
