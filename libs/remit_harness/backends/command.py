"""Any command-line agent. It reads the prompt on standard input and writes its result to a file."""

import asyncio
from contextlib import AbstractAsyncContextManager, nullcontext, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from remit_contracts.terms.agents import Agent, ApiName
from remit_harness.context import Ask, RunContext
from remit_harness.lines import LineSplitter, messages
from remit_harness.mailbox import Letter, Mailbox
from remit_harness.prompts import ABOUT_NOTES, standalone
from remit_harness.replies import InvalidReply, read_reply
from remit_harness.results import AgentFailed
from remit_harness.sandboxed import (
    GIVEN,
    NOT_FOUND,
    OUTPUT,
    SCHEMA,
    check_limit,
    image_files,
    one_turn,
    variables,
    with_files,
)
from remit_sandbox import Outcome, Room, SandboxUnavailable

_RESULT, _PROMPT, _INBOX = "result.json", "prompt", "inbox"
_CHUNK_BYTES = 2**16
# A container's mounts are copies, so notes go in on standard input, and the prompt is a file. The
# subshell keeps the command from having a child that it did not start.
_WITH_INBOX = f"""\
exec 3<&0
(while IFS= read -r note; do printf %b "$note" >>"$REMIT_INBOX"; done <&3 >/dev/null 2>&1 &)
exec "$@" <{GIVEN}/{_PROMPT} 2>&1 3<&-
"""
_SEE_INBOX = (
    "People who oversee this work append notes to the file that $REMIT_INBOX names. Read it now, "
    f"and again before you finish. {ABOUT_NOTES}"
)


@dataclass(frozen=True)
class Command:
    """The command starts again for each turn, in the same workspace."""

    argv: tuple[str, ...]
    model: str | None = None
    api: ApiName = "openai"

    def converse(self, run: RunContext) -> AbstractAsyncContextManager[Ask]:
        return nullcontext(partial(self._ask, run))

    async def _ask(self, run: RunContext, rejected: InvalidReply | None) -> bytes:
        parts = [
            run.role.instructions,
            *[_SEE_INBOX] * bool(run.mailbox),
            standalone(run, rejected),
        ]
        prompt = {_PROMPT: "\n\n".join(parts).encode(errors="replace")}
        async with one_turn(run, run.schema, prompt) as (_, output, given):
            # The command remembers nothing, so its inbox starts with the earlier notes too.
            earlier = (*run.mailbox.delivered, *run.mailbox.take()) if run.mailbox else ()
            (output.source / _INBOX).write_bytes(b"".join(map(_as_bytes, earlier)))
            room = with_files(run, (output, given), self._environment(run))
            outcome = await _run(run, room, ("/bin/sh", "-c", _WITH_INBOX, "sh", *self.argv))
            check_limit(outcome)
            if outcome.exit_code != 0:
                detail = f"{self.argv[0]} exited with status {outcome.exit_code}"
                if outcome.exit_code == 127:
                    detail += f": {NOT_FOUND}"
                raise AgentFailed("crashed", detail)
            if run.output_model is None:
                return b""
            return read_reply(output.source / _RESULT, "REMIT_OUTPUT")

    def _environment(self, run: RunContext) -> dict[str, str]:
        env = variables(run, self.model, self.api) | {"REMIT_OUTPUT": f"{OUTPUT}/{_RESULT}"}
        env["REMIT_INBOX"] = f"{OUTPUT}/{_INBOX}"
        if run.output_model is not None:
            env["REMIT_SCHEMA"] = f"{GIVEN}/{SCHEMA}"
        if run.images:
            env["REMIT_IMAGES"] = " ".join(f"{GIVEN}/{name}" for name in image_files(run.images))
        return env


async def _run(run: RunContext, room: Room, argv: tuple[str, ...]) -> Outcome:
    lines = LineSplitter(run.private)
    async with run.driver.attach(room, argv) as sandbox, sandbox.start() as (stdin, stdout):
        reading = asyncio.create_task(_read(run, stdout, lines))
        posting = asyncio.create_task(_post(run.mailbox or Mailbox(), stdin))
        try:
            await asyncio.wait([reading])
        finally:
            posting.cancel()
            try:
                # It must not replace a cancellation. With none, it is raised again below.
                with suppress(SandboxUnavailable):
                    await sandbox.stop()
            finally:
                await reading
        outcome = await sandbox.stop()
    _printed(run, outcome.output.decode(errors="replace"))
    return outcome


async def _read(run: RunContext, output: asyncio.StreamReader, lines: LineSplitter) -> None:
    while chunk := await output.read(_CHUNK_BYTES):
        _printed(run, lines.feed(chunk))
    _printed(run, lines.rest())


def _printed(run: RunContext, text: str) -> None:
    if text:
        # This is not activity: only a model call shows that a command has not stalled.
        run.activity.write((text := run.redact(text)).encode(errors="replace"))
        for message in messages(text):
            run.show("message", message)


async def _post(mailbox: Mailbox, stdin: asyncio.StreamWriter) -> None:
    with suppress(ConnectionError):
        while True:
            await mailbox.wait()
            for letter in mailbox.take():
                # One line, so that the note is appended whole.
                escaped = _as_bytes(letter).replace(b"\\", b"\\\\").replace(b"\n", b"\\n")
                stdin.write(escaped + b"\n")


def _as_bytes(letter: Letter) -> bytes:
    return f"{letter.text}\n".encode(errors="replace")


def create(agent: Agent, tokens_left: int, toolchains: tuple[Path, ...]) -> Command:
    return Command(agent.profile.command or (), agent.profile.model, agent.api)
