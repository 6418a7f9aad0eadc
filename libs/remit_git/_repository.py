"""The private repository through which a service handles sources and candidates."""

import asyncio
import posixpath
from collections.abc import AsyncIterator, Awaitable, Callable, Collection, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Self, TypeVar

from remit_contracts.scope import Scope
from remit_git import _add, _bundle, _export, _history, _lfs, _merging, _metadata, _rules
from remit_git._branches import RemoteOperations
from remit_git._export import BranchLayout
from remit_git._model import (
    ASIDE,
    KNOWN,
    REGULAR,
    SYMLINK,
    Change,
    Checkout,
    Commit,
    Entry,
    Listing,
    Merge,
    PathViolation,
    Snapshot,
    UnfitTree,
)
from remit_git._names import decode
from remit_git._objects import borrow, commit_of, create_bare, full_id, packed_refs
from remit_git._snapshot import WorkspaceReader
from remit_git._workspace import Touched

_EVERYTHING = Scope((".",))
_BATCH_BYTES = 16 * 2**20

T = TypeVar("T")


class Repository(RemoteOperations):
    """A bare repository that no agent can reach. Make one with `from_bundles`.

    Commits are named by full id; any other name, or one that is absent, raises UnknownRevision.
    A workspace must be at rest: nothing may be writing in it while it is read. Where
    `touched` is given, all outside those paths is taken to be as it was exported, and is not read.
    """

    @classmethod
    async def from_bundles(cls, path: Path, *bundles: Path, parts: int = 1) -> Self:
        """Fill an empty folder from untrusted bundles, each after those that it builds on.

        The source is in the first `parts` of them.
        Raises GitError if one is damaged, incomplete or holds a dangerous object.
        """
        git = replace(create_bare(path), refs={})
        refs: dict[str, str] = {}
        for place, bundle in enumerate(bundles):
            refs = await _bundle.unpack(git, bundle, source=place < parts) | refs
        await git.update_refs(refs)
        return cls(git)

    @classmethod
    def borrowing(cls, path: Path, checked: Sequence[Path]) -> Self:
        """Make an empty folder read the source that `check_bundle` put into these, with no copy.

        They are trusted, never written to, and must stay for as long as the repository is used.
        """
        git = create_bare(path)
        borrow(git, checked)
        (path / "packed-refs").write_bytes(packed := (checked[-1] / "packed-refs").read_bytes())
        return cls(replace(git, refs=packed_refs(packed)))

    @property
    def path(self) -> Path:
        return self._git.directory

    async def take(self, bundle: Path) -> None:
        """Add one more untrusted bundle. Raises GitError, as `from_bundles` does."""
        git, refs = self._git, await _bundle.unpack(self._git, bundle)
        # Whoever takes a bundle goes on to check its commits against the source's.
        heads = await git.refs_under(KNOWN) | refs
        named = (each for name, each in heads.items() if name.startswith(f"{KNOWN}/"))
        await _both(git.update_refs(refs), git.learn_commits(named))

    async def take_commit(self, stored: bytes) -> Commit:
        """Add a commit, given as git stores it. Raises GitError if it is malformed."""
        made = await self._git.text("hash-object", "-t", "commit", "-w", "--stdin", stdin=stored)
        return self._git.commits.setdefault(made, commit_of(made, stored))

    async def commit(self, id: str) -> Commit:  # noqa: A002
        return await self._git.read_commit(id)

    async def read_file(
        self, commit: str, path: str, limit_bytes: int, *, links: int = 0
    ) -> bytes | None:
        """A regular file's bytes, or None if there is none. Raises UnfitTree over the limit.

        Up to `links` symlinks are followed, and only within the commit.
        """
        if "\0" in path or {"", ".", ".."} & set(path.split("/")):
            return None
        if (known := self._git.listings.get(commit)) is not None and path not in known:
            return None
        git = self._git.using(GIT_LITERAL_PATHSPECS="1")
        if not (records := await git.list_commit(commit, "--long", path)):
            return None
        mode, _, blob, size = records[0].partition("\t")[0].split()
        if mode not in REGULAR and not (mode == SYMLINK and links):
            return None
        if int(size) > limit_bytes:
            raise UnfitTree(path, f"is larger than {limit_bytes} bytes")
        content = await git.run("cat-file", "blob", blob)
        if mode != SYMLINK:
            return content
        target = posixpath.normpath(posixpath.join(posixpath.dirname(path), decode(content)))
        return await self.read_file(commit, target, limit_bytes, links=links - 1)

    async def contents(
        self, commit: str, paths: Collection[str], limit_bytes: int
    ) -> AsyncIterator[tuple[str, bytes | None]]:
        """Each of these files or symlinks that the commit has, with None if it is over the limit.

        Where an LFS object is held, it stands in for its pointer.
        """
        listing = await self.listing(commit)
        kinds = {*REGULAR, SYMLINK}
        blobs = {p: listing[p].id for p in paths if p in listing and listing[p].mode in kinds}
        blobs |= await _lfs.contents(self._git, listing, blobs)
        sizes, waiting = await self._git.sizes("blob", blobs.values()), list(blobs.items())[::-1]
        while waiting:
            batch, size = list[tuple[str, str]](), 0
            while waiting and size < _BATCH_BYTES:
                batch.append(waiting.pop())
                size += sizes[batch[-1][1]]
            read = await self._git.read_blobs(b for _, b in batch if sizes[b] <= limit_bytes)
            for path, blob in batch:
                yield path, read.get(blob)

    async def files_with(self, commit: str, lines: Collection[str]) -> list[str]:
        """The files that hold one of these texts. They reach git on its input, so may be secret."""
        search = ("grep", "-l", "-z", "-F", "-f", "-", full_id(commit))
        found = await self._git.attempt(*search, stdin="\n".join(lines), codes=(0, 1))
        return [decode(each).partition(":")[2] for each in found.output.split(b"\0") if each]

    async def export(
        self,
        commit: str,
        workspace: Path,
        *,
        metadata: bool = False,
        files: str | None = None,
        branches: Mapping[str, str] = {},
        over: Checkout | None = None,
    ) -> None:
        """Write a commit's files into a new or empty folder, as a recursive clone would have them.

        With `metadata`, add a throwaway `.git` with the tags, `branches` (commits by name), and
        the commit checked out on a branch of its own. With `files`, that commit's files are
        written instead, as changes that are not yet committed.

        With `over`, the folder shows that checkout, and for `metadata` its history too. Only the
        difference is written, so both commits must have the same `manner`.
        """
        layout = BranchLayout.for_sandbox(commit, branches) if metadata else None
        given = [(await self.commit(each)).id for each in branches.values()]
        await self._git.update_refs({f"{KNOWN}/{each}": each for each in given})
        await _export.export(self._git, commit, workspace, files or commit, layout, over)

    async def check_out(self, checkout: Checkout, folder: Path) -> None:
        """Write a commit's files and index, for later exports to be made `over`."""
        await _export.check_out(self._git, checkout, folder)

    async def export_history(self, commit: str, folder: Path) -> None:
        await _export.export_history(self._git, commit, folder)

    async def manner(self, commit: str) -> str:
        """Equal for two commits that differ in no attribute, submodule or LFS object."""
        return await _export.manner(self._git, commit)

    async def is_near(self, earlier: str, commit: str, most_changes: int) -> bool:
        """Whether `earlier`, which has been checked out, is an ancestor with few other files."""
        if earlier != commit and not await self.holds(commit, earlier):
            return False
        await self.listing(commit)
        return len(await self._git.changed_paths(earlier, commit)) <= most_changes

    async def hand_over(self, commit: str, folder: Path, *, head: str, branch: str) -> None:
        """Make a person's repository: `commit`'s files, `branch` at `head`, and side commits."""
        aside = {f"aside-{each[:12]}": each for each in await self.side_commits()}
        branches = {branch: (await self.commit(head)).id, **aside}
        layout = BranchLayout(branches, branch, personal=True)
        await _export.export(self._git, commit, folder, commit, layout)

    async def snapshot(
        self,
        workspace: Path,
        *,
        base: str,
        message: str,
        start: str | None = None,
        approved: str | None = None,
        skip: tuple[str, ...] = (),
        scope: Scope = _EVERYTHING,
        touched: Touched = None,
    ) -> Snapshot:
        """Record an untrusted workspace, exported from `start`, as one commit on top of `base`.

        Untracked files are left out if they are Python's caches, if a pattern in `skip` covers
        them, if `approved` ignores them, or if the workspace ignores them and `scope` allows them.
        A pattern of `scope` that is itself ignored asks for its files. All else is carried as
        `git add` would store it, or raises UnfitTree. Scope is not judged here.

        Work that is only in a stash or on a branch becomes the commit if it is the only work.
        Otherwise it is kept as a side commit, here and in every bundle written from here.
        """
        commits = approved or base, base, start or base
        reader = await WorkspaceReader.of(self._git, workspace, commits, skip, scope, touched)
        return await reader.snapshot(message)

    async def salvage(
        self,
        workspace: Path,
        *,
        start: str,
        skip: tuple[str, ...] = (),
        scope: Scope = _EVERYTHING,
        touched: Touched = None,
    ) -> Commit | None:
        """Commit as much of a workspace as fits, smallest files first. None if it has no work."""
        reader = await WorkspaceReader.of(
            self._git, workspace, (start, start, start), skip, scope, touched
        )
        return await reader.salvage()

    async def graft(self, base: str, entries: Mapping[str, Entry | bytes | None]) -> Commit:
        """A commit on `base` with these paths replaced or, for None, removed."""
        before = await self.listing(base)
        after = {path: entry for path, entry in before.items() if path not in entries}
        for path, entry in entries.items():
            if isinstance(entry, bytes):
                after[path] = Entry(before[path].mode, await self._git.write_blob(entry))
            elif entry:
                after[path] = entry
        return await self._git.commit_listing(base, before, after, "For a trial")

    async def replay(
        self, commit: str, *, onto: str, message: str, since: str | None = None
    ) -> tuple[Commit, bool]:
        """Squash what `commit` adds onto `onto`. Returns the commit, and whether it was clean.

        A conflict stays in its file, between markers. If shallow histories do not meet, the change
        is taken from `since` to `commit`.
        """
        git, side = self._git, full_id(onto)
        if since and (await git.attempt("merge-base", side, full_id(commit))).code == 1:
            side = (await self.with_parents(onto, (since,), message)).id
        merged = await _merging.merge(git, side, commit)
        return await git.commit_tree(merged.tree, (onto,), message), not merged.conflicts

    async def with_parents(self, commit: str, parents: tuple[str, ...], message: str) -> Commit:
        return await self._git.commit_tree((await self.commit(commit)).tree, parents, message)

    async def merge(self, ours: str, theirs: str) -> Merge:
        return await _merging.merge(self._git, ours, theirs)

    async def unseen(self, base: str, line: Sequence[str]) -> list[str]:
        """The paths whose content in one of these commits is neither `base`'s nor the last's."""
        if len(line) < 2:
            return []
        listings = [await self.listing(commit) for commit in line]
        return _history.unseen(await self.listing(base), listings)

    async def rewrite(
        self, base: str, steps: Sequence[tuple[str, str]], message: Callable[[tuple[str, ...]], str]
    ) -> list[Commit]:
        """New commits on `base` with nothing `unseen`, which end in the last step's tree.

        `steps` pairs each task with its commit. `message` is given the tasks of a new commit.
        """
        before, last = await self.listing(base), await self.commit(steps[-1][1])
        listings = [(task, await self.listing(commit)) for task, commit in steps]
        *earlier, (last_tasks, _) = _history.regroup(before, listings)
        line, parent = [], base
        for tasks, after in earlier:
            line.append(await self._git.commit_listing(parent, before, after, message(tasks)))
            parent, before = line[-1].id, after
        return [*line, await self._git.commit_tree(last.tree, (parent,), message(last_tasks))]

    async def between(self, base: str, commit: str) -> list[str]:
        """The commits that `commit` has and `base` lacks, the newest first."""
        return (await self._git.text("rev-list", f"{full_id(base)}..{full_id(commit)}")).split()

    async def holds(self, commit: str, earlier: str) -> bool:
        """Whether `earlier` is this commit or an ancestor. One that is absent is neither."""
        pair = full_id(earlier), full_id(commit)
        return await self._git.succeeds("merge-base", "--is-ancestor", *pair)

    async def stored(self, commit: str) -> bytes:
        return await self._git.run("cat-file", "commit", full_id(commit))

    async def message(self, commit: str) -> str:
        return (await self.stored(commit)).partition(b"\n\n")[2].decode(errors="replace")

    async def merge_base(self, one: str, other: str) -> str | None:
        return await _merging.base_of(self._git, one, other)

    async def listing(self, commit: str) -> Listing:
        return await self._git.read_listing(commit)

    async def untracked(self, commit: str, workspace: Path, touched: Touched = None) -> list[str]:
        """The outermost paths in a workspace that the commit does not have, in order."""
        return await _add.untracked(self._git, commit, workspace, touched)

    async def side_commits(self) -> list[str]:
        return await _metadata.side_commit_ids(self._git)

    async def write_bundle(
        self, commit: str, *, base: str, bundle: Path, also: str | None = None
    ) -> None:
        """Bundle what `commit` (as HEAD), `also` and any side commits add to `base`, with LFS."""
        heads = {"HEAD": commit} | ({"refs/heads/also": also} if also else {})
        for each in (base, *heads.values()):
            await self.commit(each)
        aside = {f"{ASIDE}/{each}": each for each in await self.side_commits()}
        objects = await _lfs.refs_for(self._git, (heads | aside).values(), base)
        await _bundle.write(self._git, bundle, heads | aside | objects, base=base)

    async def changes(self, base: str, commit: str) -> list[Change]:
        """Every path that differs, in order. Both ends of a rename count."""
        return _rules.changes(*await _both(self.listing(base), self.listing(commit)))

    async def violations(self, base: str, commit: str, scope: Scope) -> list[PathViolation]:
        """Each path by which `commit` breaks the scope or a rule of safety, once, in order."""
        before, after = await _both(self.listing(base), self.listing(commit))
        links = (e.id for e in (*before.values(), *after.values()) if e.mode == SYMLINK)
        blobs = await self._git.read_blobs(links)
        targets = {blob: decode(text) for blob, text in blobs.items()}
        return await asyncio.to_thread(_rules.violations, before, after, targets, scope)

    async def write_diff(self, base: str, commit: str, file: Path) -> None:
        """Write a unified diff. Only its content, never an attribute, makes a file binary."""
        sides = [(await self.commit(each)).id for each in (base, commit)]
        if await _lfs.held(self._git):
            sides = await self._with_lfs_text(base, commit)
        options = ("--patch", "--no-renames", "--ignore-submodules=none")
        with file.open("wb") as output:
            await self._git.run("diff-tree", *options, *sides, stdout=output)

    async def _with_lfs_text(self, base: str, commit: str) -> list[str]:
        """Both commits with text in place of LFS pointers, so that LFS hides no code in a diff."""
        before, after = await self.listing(base), await self.listing(commit)
        changed = {change.path for change in _rules.changes(before, after)}
        old, new = [await _lfs.texts(self._git, side, changed) for side in (before, after)]
        # A file that only moved into LFS or out of it must still show as changed.
        same = {p for p in changed if old.get(p, before.get(p)) == new.get(p, after.get(p))}
        return [
            (await self.graft(side, {p: texts[p] for p in texts.keys() - same})).id
            for side, texts in ((base, old), (commit, new))
        ]

    async def altered(self, commit: str, workspace: Path, touched: Touched = None) -> list[str]:
        """The tracked paths whose content, mode or presence in the workspace differs, in order."""
        trees = await _add.with_submodules(self._git, await self.listing(commit))
        return await _add.altered(self._git, trees, workspace, touched)


async def _both(one: Awaitable[T], other: Awaitable[T]) -> tuple[T, T]:
    """Side by side. Neither is still running when the other's error is raised."""
    tasks = asyncio.ensure_future(one), asyncio.ensure_future(other)
    await asyncio.gather(*tasks, return_exceptions=True)
    return tasks[0].result(), tasks[1].result()
