"""MkDocs hooks. They add the README, the changelog, and a page of docstrings for each module that api.md lists."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Any

_ROOT = Path(__file__).parents[1]

RETURNED = {
    "TrainedPolicy": "workflows.train.job",
    "Selection": "workflows.train.offline.selection",
    "Trial": "workflows.train.offline.selection",
    "PolicyReport": "workflows.evaluate.report",
    "Comparison": "workflows.evaluate.report",
    "SelfCheck": "workflows.evaluate.report",
    "Estimate": "ope.inference.measurement",
    "Balance": "ope.diagnostics.balance",
    "Caveat": "ope.diagnostics.caveat",
    "Coverage": "ope.diagnostics.coverage",
    "Scores": "ope.inference.truth",
    "Tuning": "ope.tuning",
    "EvaluationBatch": "learners.evaluation.from_loss",
}
"""Where those classes are that users are handed, and have no need to import."""


def public_names() -> dict[str, list[tuple[str, ...]]]:
    """Returns the entries of api.md by module: each one's name, method, signature and attributes, or empty text."""
    sections = re.findall(r"(?s)\n## (\S+)\n.*?```text\n(.*?)```", (_ROOT / "docs/api.md").read_text("utf-8"))
    entry = re.compile(r"(?m)^(\w+)(?:\.(\w+))?(\(.*\))?(?:: (.*))?$")
    return {module: entry.findall(re.sub(r"\n +", " ", block)) for module, block in sections}


def on_config(config: Any) -> None:
    """Lists the generated pages under the last heading."""
    config.nav[-1]["API"] += [f"api/{module}.md" for module in public_names()]


def on_files(files: Any, config: Any) -> None:
    """Adds the pages that have no file in docs/."""
    from mkdocs.structure.files import File  # The tests use this module where MkDocs is not installed.

    pages = {"index.md": "README.md", "changelog.md": "CHANGELOG.md"}
    pages = {page: (_ROOT / name).read_text("utf-8").replace("](docs/", "](") for page, name in pages.items()}
    pages |= {f"api/{module}.md": _api_page(module, entries) for module, entries in public_names().items()}
    for page, text in pages.items():
        files.append(File.generated(config, page, content=text))


def on_page_markdown(markdown: str, **_: Any) -> str:
    """Mends the links that leave docs/."""
    return re.sub(r"\]\((\.\./)?CHANGELOG\.md", "](changelog.md", markdown)


def _api_page(module: str, entries: list[tuple[str, ...]]) -> str:
    members: dict[str, list[str]] = {}
    for name, method, _, attributes in entries:
        members.setdefault(name, []).extend(filter(None, [method, *attributes.split(", ")]))
    homes = {name: f"acme_ext.{RETURNED[name]}" if name in RETURNED else module for name in members}
    parts = (
        f"::: {homes[name]}.{name}\n    options: {{members: {members[name]}, inherited_members: true}}"
        for name in members
    )
    return "\n\n".join([f"# {module}", *parts])
