from remit_worker.recent import MOST_KEPT, RecentSources


def use(recent, *digests):
    for digest in digests:
        recent.place_for(digest).mkdir(exist_ok=True)
        (recent.place_for(digest) / "pack").touch()


def test_the_source_that_has_waited_longest_makes_room(tmp_path):
    others = [f"other{n}" for n in range(MOST_KEPT - 1)]

    use(RecentSources(tmp_path), "busy", "once", "busy", *others)

    assert {kept.name for kept in tmp_path.iterdir()} == {"busy", *others}


def test_an_idle_source_goes_and_so_does_one_that_arrived_after_losing_its_place(tmp_path):
    recent = RecentSources(tmp_path)
    use(recent, "used")
    (tmp_path / "late").mkdir()

    recent.trim()
    assert [kept.name for kept in tmp_path.iterdir()] == ["used"]
    recent.trim(idle_seconds=0)
    assert not list(tmp_path.iterdir())
