"""An index in a file: its rows and its metric. Engines are laid out for one processor, so they are built anew.

Version 1. Metadata: `metric`, and `parameters`, the names of the metric's parameters; each is the float64 array
`parameter.NAME`. Dense rows are the array `rows`. Sparse rows are `values`, `columns` and `offsets`, with `shape`
in the metadata.
"""

from typing import Any

import numpy as np

from knearest.metrics.catalog import canonical_name
from knearest.search.inputs import FLOAT32, FLOAT64, UINT8, is_sparse
from knearest.search.store import Options
from knearest.storage.container import Contents, FilePath, write


def write_index(path: FilePath, data: Any, options: Options) -> None:
    if callable(options.metric):
        raise ValueError(
            "An index whose metric is a Python function cannot be saved, since a file holds no code. Pickle it."
        )
    given = {name: value for name, value in options.parameters.items() if value is not None}
    metadata: dict[str, Any] = {"metric": options.metric, "parameters": list(given)}
    arrays = {f"parameter.{name}": np.asarray(value, np.float64) for name, value in given.items()}
    if is_sparse(data):
        metadata["shape"] = list(data.shape)
        arrays |= {"values": data.data, "columns": data.indices, "offsets": data.indptr}
    else:
        arrays["rows"] = data
    write(path, "index", metadata, arrays)


def read_index(contents: Contents) -> tuple[Any, Options]:
    """The rows and the metric. Building an index on them checks their values, as it would a user's."""
    metadata, arrays = contents.metadata, contents.arrays
    parameters = {name: np.array(arrays[f"parameter.{name}"], np.float64)[()] for name in metadata["parameters"]}
    options = Options(canonical_name(metadata["metric"]), parameters, "cpu")
    if "rows" in arrays:
        if arrays["rows"].dtype not in (UINT8, FLOAT32, FLOAT64):
            raise ValueError(f"the rows are {arrays['rows'].dtype}")
        return arrays["rows"], options
    from scipy.sparse import csr_array

    rows = csr_array((arrays["values"], arrays["columns"], arrays["offsets"]), tuple(metadata["shape"]))
    rows.check_format()
    return rows, options
