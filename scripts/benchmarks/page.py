"""Puts tables and charts on the benchmark page, each between its pair of comments."""

from __future__ import annotations

import re
from pathlib import Path

import matplotlib.pyplot as plt

from scripts.benchmarks.method import Table


def draw(table: Table, path: Path) -> None:
    with plt.rc_context({"svg.fonttype": "none", "svg.hashsalt": "jobserver", "font.size": 10}):
        figure, axes = plt.subplots(figsize=(9, 0.9 + 0.4 * len(table.bars)), layout="constrained")
        bars = axes.barh(list(table.bars), list(table.bars.values()), color="#3b7dd8")
        axes.bar_label(bars, fmt="%.1f×", padding=3)
        axes.axvline(1, color="#555555", linestyle="--", linewidth=1)
        axes.invert_yaxis()
        axes.margins(x=0.1)
        axes.spines[["top", "right"]].set_visible(False)
        figure.suptitle(table.bar_title)
        path.parent.mkdir(exist_ok=True)
        figure.savefig(path, metadata={"Date": None, "Creator": None})
        plt.close(figure)


def update(page: Path, name: str, table: Table) -> None:
    body = str(table)
    if table.bars:
        draw(table, page.parent / "charts" / f"{name}.svg")
        body += f"\n\n![{table.bar_title}](charts/{name}.svg)"
    block = f"<!-- {name} -->\n{body}\n<!-- /{name} -->"
    text, found = re.subn(rf"<!-- {name} -->.*<!-- /{name} -->", lambda _: block, page.read_text(), flags=re.DOTALL)
    if not found:
        raise LookupError(f"{page} has no place for the table {name}")
    page.write_text(text)
