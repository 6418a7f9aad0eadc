"""What is particular to the bubblewrap driver."""

import asyncio
import os
import sys
from pathlib import Path
from subprocess import PIPE
from tempfile import TemporaryDirectory

import psutil
import pytest

from remit_sandbox import Bounds, Bubblewrap, Room, SandboxDied, SandboxUnavailable, reading
from remit_sandbox.launcher.bubblewrap.arguments import explain_refusal
from support.host import on_this_host
from support.waiting import until


@pytest.fixture
def room(workspace):
    return Room(workspace, reading(), Bounds(seconds=60))


async def test_a_toolchain_is_read_only_and_first_on_the_path(room, tmp_path):
    tool = tmp_path / "toolchain/bin/sed"
    tool.parent.mkdir(parents=True)
    tool.write_text('#!/bin/sh\necho ours; touch "$0"\n')
    tool.chmod(0o777)  # or its mode would refuse the write before the mount had to
    outcome = await Bubblewrap([tmp_path / "toolchain"]).run(room, ["sed"])
    assert outcome.output.startswith(b"ours\n")
    assert b"Read-only file system" in outcome.output
    assert tool.stat().st_uid == os.geteuid()


async def test_cpus_are_whole_cores(workspace):
    room = Room(workspace, reading(), Bounds(cpus=0.5))
    assert (await Bubblewrap().run(room, ["nproc"])).output == b"1\n"


async def test_shared_mappings_count_as_memory_and_bare_address_space_does_not(workspace):
    driver = Bubblewrap([Path(sys.base_prefix)])
    room = Room(workspace, reading(), Bounds(seconds=60, memory_bytes=64 * 2**20))
    python = [str(Path(sys.executable).resolve()), "-c"]
    reserve = "import mmap, time; m = mmap.mmap(-1, 2**28); time.sleep(0.2)"
    fill = f"{reserve}\nfor at in range(0, 2**28, 4096): m[at] = 1\ntime.sleep(600)"
    assert (await driver.run(room, [*python, reserve])).exit_code == 0
    assert (await driver.run(room, [*python, fill])).limit == "memory"


async def test_the_host_sees_no_root_and_a_killed_launcher_takes_all_along(room, sleepers):
    async with Bubblewrap().attach(room, ["bash", "-c", sleepers.script]) as attachment:
        launcher = await asyncio.create_subprocess_exec(*attachment.argv, stdin=PIPE)
        await sleepers.until(2)
        assert set(sleepers.alive()[0].uids()) == {os.geteuid() or 65534}
        launcher.kill()
        await launcher.communicate()
        await sleepers.until(0)
        with pytest.raises(SandboxDied, match="launcher died"):
            await attachment.stop()


async def test_a_kill_of_bwrap_is_not_the_commands_failure(room, sleepers):
    running = asyncio.create_task(Bubblewrap().run(room, ["bash", "-c", sleepers.script]))
    await sleepers.until(2)
    next(each for each in sleepers.alive()[0].parents() if each.name() == "bwrap").kill()
    with pytest.raises(SandboxDied, match="signal 9"):
        await running
    assert sleepers.alive() == []


async def test_a_kill_of_bwrap_as_it_starts_is_not_the_hosts_fault(room, monkeypatch):
    with TemporaryDirectory() as folder:  # The sandbox's user cannot enter pytest's.
        (bwrap := Path(folder, "bwrap")).write_text("#!/bin/sh\nkill -TERM $$\n")
        for path in (bwrap, bwrap.parent):
            path.chmod(0o755)
        monkeypatch.setenv("PATH", folder, prepend=":")
        with pytest.raises(SandboxDied, match="signal 15"):
            await Bubblewrap().run(room, ["true"])


async def test_a_command_that_kills_all_it_can_reach_has_only_failed(room):
    outcome = await Bubblewrap().run(room, ["bash", "-c", "kill -KILL -1 1; kill -KILL 0"])
    assert outcome.exit_code == 137


async def test_launchers_are_forked_from_one_process_which_is_replaced_if_it_ends(room):
    def forking():
        running = (each for each in psutil.Process().children() if each.status() != "zombie")
        return [each for each in running if "bubblewrap.main" in " ".join(each.cmdline())]

    async def echo():
        return (await Bubblewrap().run(room, ["cat"], b"said")).output

    assert await asyncio.gather(echo(), echo()) == [b"said"] * 2
    (first,) = forking()
    first.kill()
    until(lambda: not first.is_running())
    assert await echo() == b"said"
    assert [each.pid != first.pid for each in forking()] == [True]


async def test_a_missing_bwrap_names_the_package(room, monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(SandboxUnavailable, match="install bubblewrap"):
        await Bubblewrap().run(room, ["true"])


async def test_a_missing_toolchain_is_named(room, tmp_path):
    with pytest.raises(SandboxUnavailable, match="node-22 does not exist"):
        await Bubblewrap([tmp_path / "node-22"]).run(room, ["true"])


async def test_a_host_that_refuses_user_namespaces_is_told_the_fix(workspace):
    program = f"""
import asyncio, pathlib, remit_sandbox as s
room = s.Room(pathlib.Path({str(workspace)!r}), s.reading(), s.Bounds())
asyncio.run(s.Bubblewrap().run(room, ["true"]))
"""
    host = [*on_this_host(), "--unshare-user", "--disable-userns", "--uid", "1000"]
    caller = await asyncio.create_subprocess_exec(*host, sys.executable, "-c", program, stderr=PIPE)
    _, errors = await caller.communicate()
    assert b"SandboxUnavailable: bwrap:" in errors
    assert b"AppArmor" in errors


@pytest.mark.parametrize(
    ("complaint", "fix"),
    [
        ("bwrap: Unknown option --disable-userns", "0.8 or later"),
        ("bwrap: setting up uid map: Permission denied", "AppArmor"),
        ("bwrap: loopback: Failed RTM_NEWADDR: Operation not permitted", "AppArmor"),
    ],
)
def test_a_refusal_comes_with_its_fix(complaint, fix):
    assert explain_refusal(complaint).startswith(complaint)
    assert fix in explain_refusal(complaint)
