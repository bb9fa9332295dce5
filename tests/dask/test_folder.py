import socket
from pathlib import Path

import dask
import polars as pl
import pytest
from sample_tables import TEXTBOOK, fit, mixed_table

from knearest.cli.main import main

QUERIES = mixed_table(40, seed=1)[0].with_row_index("id")


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "model.knn"
    fit(*mixed_table(60), n_neighbors=3, **TEXTBOOK).save(path)
    return path


@pytest.fixture
def predict(model, capsys, tmp_path, monkeypatch):
    """Runs the command beside an empty folder `in`, and returns what it told the user."""
    monkeypatch.chdir(tmp_path)
    Path("in").mkdir()

    def run(arguments, code=0):
        with pytest.raises(SystemExit) as stop:
            main(["predict", str(model), *arguments.split()])
        told = capsys.readouterr().err
        assert stop.value.code == code, told
        return told

    return run


def test_a_folder_gives_what_one_file_of_its_rows_gives(predict, cluster):
    queries = QUERIES.with_columns(colour=pl.when(pl.col("id") == 23).then(pl.lit("pink")).otherwise("colour"))
    queries.write_parquet("whole.parquet")
    queries[:0].write_parquet("in/part.0.parquet")
    queries[:10].with_columns(blob=b"").write_parquet("in/part.2.parquet")
    queries[10:20].cast({"id": pl.Int8}).rename({"id": "ID"}).write_parquet("in/part.9.parquet")
    queries[20:30].write_parquet("in/part.10.parquet")
    queries[30:].write_parquet("in/year=2/a.parquet", mkdir=True)
    queries.write_parquet("in/_temporary/a.parquet", mkdir=True)
    Path("in/README").touch()
    options = "--keep id --probabilities --coverage 0.8 --warnings"
    predict(f"whole.parquet {options} -o expected.parquet")
    told = predict(f"in --scheduler {cluster.scheduler_address} {options} -o found.parquet")
    assert pl.read_parquet("found.parquet").equals(pl.read_parquet("expected.parquet"))
    assert all(part in told for part in ("part.10.parquet, row 4", "pink", "Skipped 'blob'", "Wrote 40 predictions"))


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda path: QUERIES.drop("size").write_parquet(path), "b.parquet lacks the column 'size'"),
        (lambda path: path.write_bytes(Path("in/a.parquet").read_bytes()[:-20]), "b.parquet is a damaged Parquet"),
        (lambda path: QUERIES.with_columns(pl.col("id") / 2).write_parquet(path), "'id' is Float64 in"),
        (lambda path: path.symlink_to("elsewhere"), "A worker cannot see"),
        (lambda path: QUERIES[:0].write_parquet("in/a.parquet"), "no rows of data"),
    ],
    ids=["column", "damaged", "type", "unseen", "empty"],
)
def test_one_bad_file_stops_the_run_and_nothing_is_written(predict, cluster, spoil, message):
    QUERIES.write_parquet("in/a.parquet")
    spoil(Path("in/b.parquet"))
    assert message in predict(f"in --scheduler {cluster.scheduler_address} --keep id -o out.csv", 1)
    assert not Path("out.csv").exists()


def test_mistakes_in_the_arguments(predict):
    with socket.socket() as deaf, dask.config.set({"distributed.comm.timeouts.connect": "0.2s"}):
        deaf.bind(("127.0.0.1", 0))
        nowhere = f"--scheduler tcp://127.0.0.1:{deaf.getsockname()[1]}"
        assert "holds no .parquet file" in predict(f"in {nowhere}", 1)
        QUERIES.write_parquet("in/a.parquet")
        assert "give --scheduler" in predict("in", 1)
        assert "is not a folder" in predict(f"in/a.parquet {nowhere}", 1)
        assert "is also an input" in predict(f"in {nowhere} -o in/a.parquet", 1)
        assert "No Dask scheduler answers" in predict(f"in {nowhere}", 1)
