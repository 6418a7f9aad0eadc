"""What is particular to the Docker driver, on a real engine."""

import asyncio
import os
import signal
import sys
from pathlib import Path
from subprocess import PIPE
from tempfile import TemporaryDirectory
from types import SimpleNamespace
from uuid import uuid4

import psutil
import pytest
from aiohttp import ClientSession, web

from remit_contracts.scope import Scope
from remit_demo.scripted_model import ScriptedModel, in_order, say, shell
from remit_harness import Codex, Role, run_agent
from remit_sandbox import (
    Bounds,
    Docker,
    Mount,
    Room,
    SandboxDied,
    SandboxUnavailable,
    everything,
    reading,
    sweep,
    writing,
)
from remit_sandbox.launcher.docker import labels, main
from remit_sandbox.launcher.docker.client import require_features
from remit_sandbox.launcher.docker.helper import start_helper
from remit_sandbox.launcher.helper import main as helper_main
from remit_sandbox.launcher.helper.link import Link
from remit_sandbox.launcher.helper.protocol import GATE
from support.host import on_this_host
from support.images import image


@pytest.fixture
def driver():
    return Docker(image("minimal"))


@pytest.fixture
def variant(engine):
    """A driver for the minimal image with some Dockerfile instructions on top."""
    made = []

    def variant(*changes):
        container = engine.create_container(image("minimal"), ["true"])
        made.append(engine.commit(container, changes=list(changes))["Id"])
        engine.remove_container(container)
        return Docker(made[-1])

    yield variant
    for name in made:
        engine.remove_image(name)


def made_by(engine, launcher):
    """The containers and the volumes that a launcher's process made."""
    owned = {"label": f"{labels.OWNER}={labels._here()} {launcher.pid}"}
    return engine.containers(all=True, filters=owned), engine.volumes(owned)["Volumes"] or []


async def until_nothing_is_left(engine, launcher):
    async with asyncio.timeout(60):
        while any(made_by(engine, launcher)):
            await asyncio.sleep(0.05)


async def test_the_engine_is_asked_for_every_bound_and_no_path(driver, engine, workspace, sleepers):
    bounds = Bounds(memory_bytes=2**27, processes=50, cpus=0.5)
    room = Room(workspace, everything(), bounds)
    async with driver.attach(room, ["bash", "-c", sleepers.script]) as attachment:
        launcher = await asyncio.create_subprocess_exec(*attachment.argv, stdin=PIPE)
        await sleepers.until(2)
        assert set(sleepers.alive()[0].uids()) == {1000}
        containers, volumes = made_by(engine, launcher)
        details = [engine.inspect_container(container) for container in containers]
    assert made_by(engine, launcher)[0] == []
    await launcher.communicate()
    await until_nothing_is_left(engine, launcher)

    mounts = [mount for container in details for mount in container["Mounts"]]
    assert {mount.get("Name") for mount in mounts} == {volume["Name"] for volume in volumes}
    (sandbox,) = (container for container in details if container["Image"] == driver.image)
    assert {
        "CapAdd": None,
        "CapDrop": ["ALL"],
        "Memory": 2**27,
        "MemorySwap": 2**27,
        "NanoCpus": 500_000_000,
        "PidsLimit": 52,
        "ReadonlyRootfs": True,
    }.items() <= sandbox["HostConfig"].items()


@pytest.mark.parametrize("fate", [signal.SIGKILL, signal.SIGSTOP], ids=["killed", "paused"])
async def test_the_engine_clears_up_without_the_launcher(driver, engine, workspace, sleepers, fate):
    room = Room(workspace, reading(), Bounds(silence_seconds=2))
    async with driver.attach(room, ["bash", "-c", sleepers.script]) as attachment:
        launcher = await asyncio.create_subprocess_exec(*attachment.argv, stdin=PIPE)
        await sleepers.until(2)
        launcher.send_signal(fate)
        try:
            await sleepers.until(0)
            await until_nothing_is_left(engine, launcher)
        finally:
            if fate == signal.SIGSTOP:
                launcher.send_signal(signal.SIGCONT)
        await launcher.communicate()
        with pytest.raises(SandboxUnavailable):
            await attachment.stop()


async def test_a_killed_helper_is_worth_another_sandbox(driver, engine, workspace, sleepers):
    room = Room(workspace, reading(), Bounds())
    async with driver.attach(room, ["bash", "-c", sleepers.script]) as attachment:
        launcher = await asyncio.create_subprocess_exec(*attachment.argv, stdin=PIPE)
        await sleepers.until(2)
        containers, _ = made_by(engine, launcher)
        engine.kill(next(each for each in containers if each["ImageID"] != driver.image))
        await launcher.wait()
        with pytest.raises(SandboxDied):
            await attachment.stop()
    await until_nothing_is_left(engine, launcher)


def test_a_helper_that_fails_by_itself_is_not_worth_another(engine, monkeypatch):
    def ask_amiss(_plan, _caller, stack):
        stack.enter_context(start_helper(engine, [], labels.for_run(60))).ask([])

    monkeypatch.setattr(main, "_run", ask_amiss)
    answer, _ = main.run(None, SimpleNamespace(listen=lambda: None))
    assert "missing" in answer["unavailable"]


def test_a_helper_whose_connection_is_cut_gives_no_reason(monkeypatch, capsys):
    monkeypatch.setattr(os, "_exit", sys.exit)
    link = Link(lambda _: b"", lambda _: None)
    link.start(60)
    with pytest.raises(SystemExit):
        helper_main._serve(link)
    assert capsys.readouterr().err == ""


async def test_a_command_that_keeps_pausing_at_the_gate_is_still_stopped(
    driver, workspace, sleepers
):
    script = f"while echo; do :; done >{GATE}/paused & {sleepers.script}"
    room = Room(workspace, reading(), Bounds(seconds=60))
    async with driver.attach(room, ["bash", "-c", script]) as attachment:
        launcher = await asyncio.create_subprocess_exec(*attachment.argv, stdin=PIPE)
        await sleepers.until(2)
        outcome = await attachment.stop()
    await launcher.communicate()
    assert (outcome.limit, outcome.exit_code, outcome.output) == (None, 137, b"")
    assert sleepers.alive() == []


async def test_no_container_outlives_a_killed_caller(engine, start_caller, sleepers):
    caller = await start_caller(sleepers.script, Bounds())
    await sleepers.until(2)
    (forking,) = psutil.Process(caller.pid).children()
    (launcher,) = forking.children()
    assert all(made_by(engine, launcher))
    caller.kill()
    await caller.communicate()
    await until_nothing_is_left(engine, launcher)


async def test_the_engine_need_not_see_the_callers_files(driver, tmp_path):
    program = f"""
import asyncio, pathlib, remit_sandbox as s
folder = pathlib.Path({str(tmp_path)!r})
(folder / "in").write_text("carried")
room = s.Room(folder, s.everything(), s.Bounds())
asyncio.run(s.Docker({driver.image!r}).run(room, ["cp", "in", "out"]))
print((folder / "out").read_text())
"""
    apart = [*on_this_host(), "--tmpfs", tmp_path]
    caller = await asyncio.create_subprocess_exec(
        *apart, sys.executable, "-c", program, stdout=PIPE
    )
    assert (await caller.communicate())[0] == b"carried\n"
    assert list(tmp_path.iterdir()) == []


async def test_sweep_takes_only_what_is_ours_and_abandoned(engine, monkeypatch):
    # A label of this test's own, so that it sweeps nothing of anyone else's.
    monkeypatch.setattr(labels, "EXPIRES", f"remit.test.{uuid4().hex}")
    dead = await asyncio.create_subprocess_exec("true")
    await dead.wait()
    alive = labels.for_run(60)
    cases = {
        "dead": alive | {labels.OWNER: f"{labels._here()} {dead.pid}"},
        "overdue": {labels.OWNER: "elsewhere 1", labels.EXPIRES: "1"},
        "alive": alive,
        "elsewhere": alive | {labels.OWNER: f"elsewhere {dead.pid}"},
        "foreign": {},
    }
    made = {
        case: (
            engine.create_container(image("minimal"), ["true"], labels=marks)["Id"],
            engine.create_volume(labels=marks)["Name"],
        )
        for case, marks in cases.items()
    }
    try:
        assert set(await sweep()) == {*made["dead"], *made["overdue"]}
        assert await sweep() == []
    finally:
        for case in ("alive", "elsewhere", "foreign"):
            engine.remove_container(made[case][0])
            engine.remove_volume(made[case][1])


async def test_an_images_variables_apply_and_its_other_wishes_do_not(variant, workspace):
    driver = variant(
        "ENV PATH=/opt/cargo/bin:/usr/bin CARGO_HOME=/opt/cargo",
        'ENTRYPOINT ["false"]',
        "USER root",
        "VOLUME /srv/data",
    )
    script = "echo $PATH $CARGO_HOME $(id -u); touch /srv/data/new"
    room = Room(workspace, reading(), Bounds(), path=("/first",))
    first, second = (await driver.run(room, ["sh", "-c", script])).output.splitlines()
    assert first == b"/first:/opt/cargo/bin:/usr/bin /opt/cargo 1000"
    assert second.endswith(b"Read-only file system")


async def test_a_file_is_mounted_beside_what_the_image_has(sh, tmp_path):
    (tmp_path / "note").write_text("ours\n")
    mounts = (Mount(tmp_path / "note", "/etc/pip/note"), Mount(tmp_path / "note", "/usr/sbin/note"))
    outcome = await sh("cat /etc/pip/note /usr/sbin/note; ls /usr/sbin/chroot", mounts=mounts)
    assert outcome.output == b"ours\nours\n/usr/sbin/chroot\n"


@pytest.mark.parametrize(("target", "writable"), [("/note", False), ("/in/note", True)])
async def test_a_file_that_no_volume_can_hold_is_refused(sh, workspace, target, writable):
    with pytest.raises(SandboxUnavailable, match="mount its folder instead"):
        await sh("true", mounts=(Mount(workspace / "setup.cfg", target, writable),))


async def test_a_large_mount_is_copied_once_until_it_changes(sh, engine, tmp_path):
    tool = tmp_path / "tool"
    script = "/opt/bin/tool; grep -o 'remit-cache-[^/]*' /proc/self/mountinfo; : >/opt/bin/tool"

    async def run():
        return (await sh(script, mounts=(Mount(tool, "/opt/bin/tool"),))).output.decode().split()

    def install(word):
        tool.write_text(f"#!/bin/sh\necho {word}; exit\n".ljust(2**25, "#"))
        tool.chmod(0o755)
        os.utime(tool, (1, 1))

    install("one")
    first, racing = await asyncio.gather(run(), run())
    install("two")
    changed = await run()
    for volume in (first[1], changed[1]):
        pointer = volume.rpartition("-")[0]
        kept = [found["Name"] for found in engine.volumes({"name": pointer})["Volumes"]]
        for name in kept:
            engine.remove_volume(name)
        assert sorted(kept) == [pointer, volume]
    assert first == racing
    assert (first[0], changed[0], first[-3:]) == ("one", "two", ["Read-only", "file", "system"])


@pytest.mark.parametrize(
    "script",
    [
        "for n in $(seq 20); do truncate -s 7M hole$n; done",
        "head -c 7M /dev/zero >big; for n in $(seq 20); do ln big twin$n; done",
        "mkdir -p $(printf 'folder/%.0s' $(seq 700))",
    ],
    ids=["holes", "hard links", "too deep"],
)
async def test_what_would_not_fit_on_the_host_stays_behind(sh, workspace, script):
    before = set(workspace.iterdir())
    assert (await sh(script, everything(), Bounds(disk_bytes=2**23))).limit == "disk"
    assert set(workspace.iterdir()) == before


async def test_orphans_do_not_use_up_the_process_limit(sh):
    outcome = await sh(
        "for n in $(seq 100); do (true &); sleep 0.005; done", bounds=Bounds(processes=40)
    )
    assert (outcome.limit, outcome.exit_code) == (None, 0)


async def test_real_tools_work_on_a_partly_read_only_repository(workspace):
    script = """
        set -e
        git add src; git -c user.name=A -c user.email=a@example.com commit -qm Start
        git log --format=%s
        python3 -m venv --without-pip ~/venv; ~/venv/bin/python -c 'print("python")'
        node -p '"node"'
        initdb -N -A trust /tmp/db >/dev/null
        pg_ctl -s -D /tmp/db -l /tmp/log -o '-k /tmp' start
        psql -h localhost -Atc 'select user' postgres
    """
    await (await asyncio.create_subprocess_exec("git", "init", "-q", workspace)).wait()
    room = Room(workspace, writing(workspace, Scope(("src/",))), Bounds(seconds=120))
    outcome = await Docker(image("tools")).run(room, ["sh", "-c", script])
    assert outcome.output.decode().split() == ["Start", "python", "node", "agent"]


async def test_the_real_codex_edits_through_the_relay(driver, workspace):
    script = in_order(shell("sed -i s/old/new/ CHANGELOG.md setup.cfg"), say("Done."))
    access = writing(workspace, Scope(("CHANGELOG.md",)))
    async with ScriptedModel(script) as model, ClientSession() as client:

        async def forward(request):
            url = model.base_url.removesuffix("/v1") + request.path
            async with client.post(url, data=await request.read()) as reply:
                return web.Response(body=await reply.read(), content_type=reply.content_type)

        runner = web.ServerRunner(web.Server(forward))
        await runner.setup()
        with TemporaryDirectory() as private:
            room = Room(workspace, access, Bounds(seconds=120), relay=Path(private, "relay.sock"))
            await web.UnixSite(runner, room.relay).start()
            role = Role("implementation", "Change only what the task needs.")
            try:
                await run_agent(
                    role, Codex("gpt-5.5"), None, prompt="Go.", driver=driver, room=room
                )
            finally:
                await runner.cleanup()
    texts = [(workspace / name).read_text() for name in ("CHANGELOG.md", "setup.cfg")]
    assert (texts, len(model.requests)) == (["new\n", "old\n"], 2)


async def test_an_image_without_a_shell_is_refused(engine, workspace):
    engine.import_image_from_data(bytes(10240), name := f"remit-test-{uuid4().hex}")
    try:
        driver = Docker(engine.inspect_image(name)["Id"])
        with pytest.raises(SandboxUnavailable, match="/bin/sh"):
            await driver.run(Room(workspace, reading(), Bounds()), ["true"])
    finally:
        engine.remove_image(name)


async def test_a_missing_engine_is_named(sh, monkeypatch, tmp_path):
    monkeypatch.setenv("DOCKER_HOST", f"unix://{tmp_path}/none")
    with pytest.raises(SandboxUnavailable, match="no Docker engine answers"):
        await sh("true")


@pytest.mark.parametrize(
    ("lack", "complaint"),
    [
        ({"PidsLimit": False}, "cannot limit processes"),
        ({"SecurityOptions": ["name=seccomp,profile=unconfined"]}, "filters no system calls"),
        ({"Architecture": "vax"}, "cannot run on an engine for linux vax"),
    ],
)
def test_an_engine_that_would_confine_less_is_refused(engine, lack, complaint):
    with pytest.raises(OSError, match=complaint):
        require_features(engine.info() | lack)


async def test_the_sdk_is_not_imported_until_it_is_used():
    program = "import sys, remit_sandbox; sys.exit('docker' in sys.modules)"
    assert await (await asyncio.create_subprocess_exec(sys.executable, "-c", program)).wait() == 0
