import pytest


@pytest.fixture
def write(tmp_path):
    def written(table):
        table.to_csv(tmp_path / "log.csv", index=False)
        return tmp_path / "log.csv"

    return written
