"""The shape of the package. `scripts/lint` checks which way imports point; these are the rules that it can't state."""

import ast
import re
from pathlib import Path

from tests.support import ROOT

SOURCES = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): ast.parse(path.read_text("utf-8"))
    for path in Path(ROOT, "jobserver").rglob("*.py")
}


def package(module):
    return ".".join(module.split(".")[:2])


def imports(module):
    """The modules and names that it imports from this project, anywhere in the file: type-only and late ones too."""
    for node in ast.walk(SOURCES[module]):
        if isinstance(node, ast.Import):
            yield from ((alias.name, "") for alias in node.names if alias.name in SOURCES)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, f"{module} has a relative import"
            for alias in node.names if node.module in SOURCES else ():
                whole = f"{node.module}.{alias.name}"
                yield (whole, "") if whole in SOURCES else (node.module, alias.name)


def test_a_package_is_used_only_through_its_init():
    crossings = [
        (module, *each) for module in SOURCES for each in imports(module) if package(each[0]) != package(module)
    ]
    assert crossings
    assert [
        (module, target, name) for module, target, name in crossings if target != package(target) or name[:1] == "_"
    ] == []


def test_no_package_touches_anothers_private_attributes():
    """By name: an underscore attribute of anything but `self` must be one that the package itself defines."""
    defined, touched = {}, []
    for module, tree in SOURCES.items():
        own = defined.setdefault(package(module), set())
        for node in ast.walk(tree):
            if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
                own.add(node.name)
            elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
                own.add(node.id)
            elif isinstance(node, ast.Attribute) and node.attr[0] == "_" and not node.attr.endswith("__"):
                if ast.unparse(node.value) not in ("self", "super()"):
                    touched.append((module, node.attr))
                elif isinstance(node.ctx, ast.Store):
                    own.add(node.attr)
    anyones = set().union(*defined.values())
    assert [(module, name) for module, name in touched if name in anyones - defined[package(module)]] == []


# These test a data structure, an interface, or a stored or sent form directly.
OF_THE_INSIDES = (
    *("wire/", "timer/test_model.py", "timer/test_outline.py", "timer/test_realtime.py", "timer/test_system_clock.py"),
    *("timer/test_work.py", "saved/store/", "rooms/test_record_forms.py", "bot/test_ledger.py", "test_tasks.py"),
    *("sessions/test_outbox.py", "sessions/test_replay_buffer.py", "sessions/test_timeouts.py"),
    *("server/test_address_rate.py", "server/test_reader.py", "server/test_usage.py", "web/test_request_head.py"),
    *("cluster/test_scripts.py", "server/test_transport.py", "recording/test_folder.py", "timer/test_build.py"),
)


OUR_ATTRIBUTES = {node.attr for tree in SOURCES.values() for node in ast.walk(tree) if isinstance(node, ast.Attribute)}


def uses_of_the_insides(tree):
    for node in ast.walk(tree):
        if isinstance(node, ast.ImportFrom) and node.module in SOURCES:
            if node.module not in (
                "jobserver",
                "jobserver.client",
                "jobserver.games",
                "jobserver.testing",
                "jobserver.wire",
            ):
                yield node.module
        elif isinstance(node, ast.Attribute) and re.match("_[a-z]", node.attr) and node.attr in OUR_ATTRIBUTES:
            if ast.unparse(node.value) != "self" and node.attr not in ("_replace", "_asdict"):
                yield node.attr
        elif isinstance(node, ast.Constant) and re.fullmatch(r"jobserver[\w.]*\._[\w.]*", f"{node.value}"):
            yield node.value


def test_tests_use_public_names():
    """What no public call can cause or show is in `tests/internals.py`."""
    files = {path.relative_to(ROOT / "tests").as_posix(): path for path in (ROOT / "tests").rglob("test_*.py")}
    uses = {name: set(uses_of_the_insides(ast.parse(path.read_text("utf-8")))) for name, path in files.items()}
    assert uses["sessions/test_outbox.py"]
    assert {name: used for name, used in uses.items() if used and not name.startswith(OF_THE_INSIDES)} == {}
