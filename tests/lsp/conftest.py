from collections.abc import Callable, Iterator
from pathlib import Path

import pytest
from lsp_client import Client


@pytest.fixture
def launch(tmp_path: Path) -> Iterator[Callable[..., Client]]:
    """Starts servers in a project of their own."""
    (tmp_path / ".git").mkdir()
    clients: list[Client] = []

    def start(*arguments: str) -> Client:
        clients.append(Client(tmp_path, arguments))
        return clients[-1]

    yield start
    for client in clients:
        client.stop()


@pytest.fixture
def fresh(launch: Callable[..., Client]) -> Client:
    return launch()


@pytest.fixture
def client(fresh: Client) -> Client:
    fresh.initialize()
    return fresh
