"""Compiles the timer's core. All else is in pyproject.toml."""

import os
import runpy
import shutil

from Cython.Build import cythonize
from Cython.Compiler.Options import get_directive_defaults
from setuptools import Extension, setup

binaries = runpy.run_path("jobserver/timer/core/_binaries.py")
folder = binaries["FOLDER"]

# An editable install puts its binaries in the clone.
for stale in set(folder.parent.glob("compiled_*")) - {folder}:
    shutil.rmtree(stale, ignore_errors=True)
folder.mkdir(exist_ok=True)

# So that freeing a long chain of jobs or queues doesn't overflow the stack. A .pxd file can't ask for this.
get_directive_defaults()["trashcan"] = True

extensions = cythonize(
    [
        Extension(
            f"jobserver.timer.core.{module}",
            [f"jobserver/timer/core/{module}.py"],
            # Fused operations would round times otherwise than Python does, and a replay must not depend on that.
            extra_compile_args=[] if os.name == "nt" else ["-O2", "-g0", "-ffp-contract=off"],
        )
        for module in binaries["MODULES"]
    ],
    build_dir=f"build/{folder.name}",
    compiler_directives={
        "annotation_typing": False,  # the annotations are for mypy, and the C types are in the .pxd files
        "auto_pickle": False,
        "nonecheck": True,  # as in Python, a mistake raises and doesn't crash
    },
)
for extension in extensions:
    extension.optional = True  # with no compiler, the package is installed uncompiled
    extension.name = extension.name.replace(".core.", f".core.{folder.name}.")

setup(ext_modules=extensions, options={"build_ext": {"parallel": os.cpu_count()}})
