"""What every job passes through: the queues, the job and its owner.

These are plain Python files. One that has a `.pxd` file beside it, which gives C types to its fields and methods, is
also compiled by Cython when the package is installed. The binaries are used if they were built from these very sources.
"""

import os

from jobserver.timer.core._binaries import FOLDER, all_built

COMPILED = all_built() and not os.environ.get("JOBSERVER_NO_EXTENSIONS")

if COMPILED:
    __path__.insert(0, str(FOLDER))
