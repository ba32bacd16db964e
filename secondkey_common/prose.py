"""Markdown as it is written in docstrings, where lines are wrapped."""

import inspect
import re


def unwrapped(text: str) -> str:
    """Each paragraph and list item on one line. Tables and code stay as they are."""
    parts = inspect.cleandoc(text).split("```")
    parts[::2] = [re.sub(r"(?<=\S)\n *(?=\S)(?![|-] |\|-)", " ", part) for part in parts[::2]]
    return "```".join(parts).strip()


def unlinked(text: str) -> str:
    return re.sub(r"\[([^\]]+)\]\([^)]+\)", r"\1", text)
