import pytest

from tests.support.outbox import connect, outbox


@pytest.fixture(params=["sqlite", "postgres"])
def database(request, tmp_path):
    if request.param == "sqlite":
        return str(tmp_path / "app.db")
    return request.getfixturevalue("postgres").new_database()


@pytest.fixture
def app(database):
    with connect(database) as connection:
        outbox.create_table(connection)
        connection.commit()
        yield connection


@pytest.fixture
def queue(shared_daemon, queue_name):
    with shared_daemon.connect_sync() as bell:
        (queue := bell.queue(queue_name)).bell = bell
        queue.resume()
        yield queue
