import pytest

from knearest.files.options import ReadOptions
from knearest.files.read import read_table


@pytest.fixture
def read(tmp_path):
    def read(content, like=None, **options):
        path = tmp_path / "t [1].csv"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_table(path, ReadOptions(**options), like=like)

    return read
