import pytest

from support.command import preloaded
from support.gitea import real_gitea
from support.project import Project
from support.stack import Stack


@pytest.fixture(scope="session")
def shared_stack(tmp_path_factory):
    forked = preloaded()
    with Stack(tmp_path_factory.mktemp("home")).running() as running:
        running.run_command = forked
        yield running


@pytest.fixture
def stack(shared_stack):
    """The whole system, as `remit up` runs it. Tests share one, and each finds it healthy."""
    shared_stack.until_healthy()
    with shared_stack.borrowed():
        yield shared_stack


@pytest.fixture
def shop(tmp_path):
    """A repository whose price is 1, and whose test wants it to be 2."""
    files = {
        "src/price": "1\n",
        "tests/check.sh": "grep -x 2 src/price\n",
        "README.md": "A shop.\n",
    }
    return Project(tmp_path / "shop", files)


@pytest.fixture(scope="session")
def gitea():
    """A real Gitea, which tests share. Each makes its own users and repositories."""
    with real_gitea() as running:
        yield running
