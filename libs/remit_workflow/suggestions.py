"""What a ticket asks for, in a fenced `remit` block, held within the workflow's bounds."""

import re
import shlex
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from remit_config.document import Document
from remit_config.errors import BadInput
from remit_contracts.scope import covers_any, literal_prefix, names_a_control, normal_pattern
from remit_contracts.values import clip

_BLOCK = re.compile(r"^ {0,3}(```+|~~~+)[ \t]*remit[ \t]*\n", re.MULTILINE)
_MOST_BLOCK_CHARACTERS = 8000
_MOST_WISHES = 30
_SHELL_SYNTAX = re.compile(r"[;&|<>`$\\\n]")
# Stands for any file in a folder: only a `*` matches it.
_ANY_NAME = "\x01" * 300


@dataclass(frozen=True)
class Suggestions:
    """`write` replaces the workflow's with less. The other two add to the workflow's."""

    write: tuple[str, ...] = ()
    tests: tuple[str, ...] = ()
    acceptance: tuple[str, ...] = ()
    declined: tuple[str, ...] = ()


def suggested(description: str, write: Sequence[str], tests: Sequence[str]) -> Suggestions:
    """A suggested test must begin with one of `tests`. Nothing in a ticket is ever an error."""
    if (opening := _BLOCK.search(description)) is None:
        return Suggestions()
    block = description[opening.end() :].partition(opening[1])[0]
    try:
        if len(block) > _MOST_BLOCK_CHARACTERS:
            raise BadInput(f"its remit block is over {_MOST_BLOCK_CHARACTERS} characters long")
        fields = Document.of(Path("its remit block"), block.encode(), may_be_empty=True).fields
    except BadInput as error:
        return Suggestions(declined=(_line(str(error)),))

    judges: dict[str, Callable[[str], str]] = {
        "write": lambda wish: within(wish, tuple(map(normal_pattern, write))),
        "tests": lambda wish: _test(wish, tests),
        "acceptance": str.strip,
    }
    granted: dict[str, list[str]] = {key: [] for key in judges}
    declined = []
    for written, value in fields.items():
        if (key := "write" if written == "scope" else written) not in judges:
            declined.append(f"`{written}`: a ticket may suggest only {', '.join(judges)}")
            continue
        for wish in filter(None, value if isinstance(value, list) else [value]):
            try:
                if not isinstance(wish, str) or not wish.strip() or "\0" in wish:
                    raise ValueError("each item must be text")
                if len(granted[key]) == _MOST_WISHES:
                    raise ValueError(f"only the first {_MOST_WISHES} count")
                granted[key].append(judges[key](clip(wish, _MOST_BLOCK_CHARACTERS)))
            except ValueError as objection:
                declined.append(f"{key}: {objection}")
    return Suggestions(
        **{key: tuple(dict.fromkeys(wishes)) for key, wishes in granted.items()},
        declined=tuple(dict.fromkeys(map(_line, declined)))[:_MOST_WISHES],
    )


def within(wish: str, bounds: tuple[str, ...]) -> str:
    """A pattern that allows no path which `bounds` do not. Raises ValueError."""
    if len(wish) > 1000 or len(wish.strip().splitlines()) > 1:
        raise ValueError(f"{wish!r} is not a path")
    pattern = normal_pattern(wish.strip())
    if pattern in bounds:
        return pattern
    # Spelling out a control, such as .github/, lifts its protection. Only the workflow may.
    if names_a_control(pattern):
        bounds = tuple(filter(names_a_control, bounds))
    top = literal_prefix(pattern)
    if bounds and top.parts and covers_any(bounds, str(top)):
        return pattern
    if bounds and covers_any(bounds, str(top / _ANY_NAME)):
        return f"{pattern}/" if top.parts and pattern == str(top) else pattern
    raise ValueError(f"{pattern} is outside the workflow's scope")


def _test(wish: str, allowed: Sequence[str]) -> str:
    """One of the allowed commands, with more arguments, each of which is quoted here."""
    for command in allowed:
        more = wish.strip().removeprefix(command)
        if wish.strip().startswith(command) and more[:1] in {"", " "}:
            if _SHELL_SYNTAX.search(more):
                raise ValueError(f"`{wish}` holds shell syntax")
            return f"{command} {shlex.join(shlex.split(more))}".strip()
    raise ValueError(f"`{wish}` does not begin with a command that the workflow allows")


def _line(text: str) -> str:
    return clip(" ".join(text.replace("\0", "?").split()), 300)
