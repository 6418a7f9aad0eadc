"""Stores what a sandbox holds, so that work which is cut short is not lost."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import mkdtemp

from remit_artifacts import Artifacts
from remit_contracts.scope import Scope, naming
from remit_contracts.work.candidate import SavedFiles, Session, Unfinished
from remit_git import Repository
from remit_sandbox import discard
from remit_worker.workspaces import Workspace

_ALL = Scope((".",))


@dataclass(frozen=True)
class ActiveWorkspace:
    """The workspace to save. An author's has a `scope`, and is read as its commit would be."""

    repository: Repository
    workspace: Workspace
    scope: Scope | None


@dataclass
class Checkpointer:
    """`last` is the latest checkpoint, from this attempt or from the one that it continues."""

    artifacts: Artifacts
    folder: Path
    base: str
    last: Unfinished = field(default_factory=Unfinished)
    active: ActiveWorkspace | None = None
    store_session: Callable[[], Awaitable[Session | None]] | None = None
    # What an earlier attempt saved, until this one has announced anything of its own.
    given: Unfinished | None = None
    # The tree that was stored last, and how.
    _stored: tuple[str, SavedFiles] | None = None
    _turn: asyncio.Lock = field(default_factory=asyncio.Lock)

    def start_from(self, given: Unfinished) -> None:
        self.last = self.given = given

    def to_announce(self) -> Unfinished:
        """Nothing while `last` only repeats what was given.

        The earlier attempt's last save may have come late, and a copy must not displace it.
        """
        if self.given and _content(self.last) == _content(self.given):
            return Unfinished()
        self.given = None
        return self.last

    async def save(self, *, live: bool) -> None:
        """The session is saved first, so that it never mentions a change that the files lack."""
        stored = await self.store_session() if self.store_session else None
        session, files = stored or self.last.session, await self.files(live=live)
        self.last = Unfinished(files=files, session=session, afresh=self.last.afresh)

    async def files(self, *, live: bool) -> SavedFiles | None:
        """Store the files as they are now. This alone makes no checkpoint."""
        if self.active is None:
            return self.last.files
        async with self._turn:
            folder = Path(mkdtemp(dir=self.folder))
            try:
                return await self._files(self.active, folder, live=live)
            finally:
                await asyncio.to_thread(discard, folder)

    def forget_session(self) -> None:
        self.last, self.store_session = Unfinished(files=self.last.files, afresh=True), None

    async def _files(
        self, active: ActiveWorkspace, folder: Path, *, live: bool
    ) -> SavedFiles | None:
        repository, workspace, scope = active.repository, active.workspace, active.scope
        if live:
            workspace = await asyncio.to_thread(workspace.mirror, folder)
        skip = workspace.by_products if scope else tuple(map(naming, workspace.provided))
        commit = await repository.salvage(
            workspace.files,
            start=workspace.commit,
            skip=skip,
            scope=scope or _ALL,
            touched=await workspace.touched(),
        )
        if commit is None:
            return None
        if self.given and await repository.side_commits():  # They show in no diff.
            self.given = None
        if live and self._stored and commit.tree == self._stored[0]:
            return self._stored[1]
        bundle, diff = folder / "saved.bundle", folder / "saved.diff"
        await repository.write_bundle(commit.id, base=self.base, bundle=bundle)
        await repository.write_diff(self.base, commit.id, diff)
        put = self.artifacts.put_file
        saved = SavedFiles(commit=commit.id, bundle=await put(bundle), diff=await put(diff))
        self._stored = commit.tree, saved
        return saved


def _content(saved: Unfinished) -> tuple[str | None, Session | None, bool]:
    """The same files can be in another commit, but they have the same diff."""
    files = saved.files
    return (files.diff or files.commit) if files else None, saved.session, saved.afresh
