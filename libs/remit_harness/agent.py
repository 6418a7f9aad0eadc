"""`run_agent`, the harness's entry point."""

import asyncio
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import asynccontextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from remit_contracts.work.transcript import OnStep
from remit_harness.context import Backend, Image, Role, RunContext, SaveSession
from remit_harness.mailbox import Mailbox
from remit_harness.replies import InvalidReply, Model, in_words, parse
from remit_harness.results import AgentFailed, AgentRun
from remit_harness.scratch import scratch_folder
from remit_sandbox import Driver, Room, SandboxDied, reading

_LATE_NOTE = "a note came before it was handed in. Any changes that you made are in place."


async def run_agent(
    role: Role,
    backend: Backend,
    output_model: type[Model] | None,
    *,
    prompt: str,
    driver: Driver,
    room: Room,
    inputs: Mapping[str, str] | None = None,
    images: Sequence[Image] = (),
    uncut: str | None = None,
    turns: int = 1,
    session: Path | None = None,
    on_activity: Callable[[], None] = lambda: None,
    on_session: Callable[[SaveSession], None] = lambda _: None,
    on_step: OnStep = lambda *_: None,
    mailbox: Mailbox | None = None,
) -> AgentRun[Model]:
    """Run an agent in a role, in a room. Cancelling kills the agent.

    `inputs` are named texts, which need not be trusted. A long one may lose its middle, unless it
    is named by `uncut`. An invalid result is sent back with its errors, up to `turns` prompts in
    all. `session` is a folder that the caller keeps. Its conversation is resumed, and saved however
    the run ends. `on_session` is given a function that saves it at once. `on_step` is called with
    each thing that the agent does, and must not block. Notes in `mailbox` reach the agent at work.
    After a late one, the mailbox's turns apply too, and the last valid result is never lost.

    Raises AgentFailed. Raises SandboxUnavailable or BackendUnavailable if the host is at fault.
    """
    if turns < 1:
        raise ValueError(f"an agent needs at least one turn, not {turns}")
    async with _restrict_room(room, role) as room:
        run = RunContext(role, prompt, dict(inputs or {}), images, output_model, driver, room)
        run.session, run.uncut = session, uncut
        run.on_activity, run.on_session = on_activity, on_session
        run.on_step, run.mailbox = on_step, mailbox
        return await _run_turns(backend, run, turns)


async def _run_turns(backend: Backend, run: RunContext, turns: int) -> AgentRun[Any]:
    used, rejected, output = 0, None, None
    try:
        async with backend.converse(run) as ask:
            while True:
                used += 1
                try:
                    reply = await ask(rejected)
                    output = parse(run.output_model, reply) if run.output_model else None
                except InvalidReply as invalid:
                    if output is not None and (used >= turns or run.spent):
                        run.notice(f"the result from before the note stands: {invalid.problem}")
                        break
                    rejected = invalid
                    _require_another_turn(run, invalid, turns - used)
                else:
                    if not (run.mailbox and _has_late_notes(run, run.mailbox, used)):
                        break
                    turns = max(turns, run.mailbox.turns)
                    rejected = InvalidReply(_LATE_NOTE, reply)
                run.notice(f"sent back: {rejected.problem}")
    except asyncio.CancelledError as cut:
        # The notes hold the sandbox's output. Logging them removes the prompt from them.
        run.log("".join(getattr(cut, "__notes__", ())))
        cut.__notes__ = [str(run.activity)]
        raise
    except AgentFailed as failure:
        raise AgentFailed(failure.kind, run.summary(failure.detail), **run.report(used)) from None
    except SandboxDied as died:  # The agent may have run, so its log and its usage count.
        raise AgentFailed("crashed", str(died), **run.report(used)) from None
    if output is not None:
        run.show("result", in_words(output))
    return AgentRun(output, **run.report(used))


def _require_another_turn(run: RunContext, invalid: InvalidReply, turns_left: int) -> None:
    if turns_left <= 0:
        raise AgentFailed("invalid_output", invalid.problem)
    if run.spent:
        raise AgentFailed("budget", "no tokens are left to correct an invalid result")


def _has_late_notes(run: RunContext, mailbox: Mailbox, used: int) -> bool:
    return bool(mailbox.waiting) and used < mailbox.turns and not run.spent


@asynccontextmanager
async def _restrict_room(room: Room, role: Role) -> AsyncIterator[Room]:
    """Apply the role's access here, so that it is the same for every backend."""
    if role.workspace == "write":
        yield room
    elif role.workspace == "read":
        yield replace(room, access=reading())
    else:
        async with scratch_folder() as empty:
            yield replace(room, workspace=empty, access=reading(), mounts=(), home=None)
