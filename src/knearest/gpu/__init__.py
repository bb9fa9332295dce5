"""One more screen for `Index`, on PyTorch: what `device="cuda"` loads. docs/gpu.md describes it.

`halves` has the half-precision product and the proof of its bound, and `engine` runs it in tiles. This file checks
the request, and imports PyTorch only once the rest of it is sound.
"""

import re
from importlib.util import find_spec
from typing import Any

from knearest.search.coordinates import Points
from knearest.search.engine import Engine

METRICS = ("euclidean", "sqeuclidean", "cosine")
CPU_TENSORS = "torch:cpu"


def check_request(device: Any, metric: Any, parameters: dict[str, Any], is_sparse: bool) -> None:
    """Raise unless `device` can serve this metric, which has its canonical name."""
    if not (isinstance(device, str) and re.fullmatch(rf"cuda(:(0|[1-9][0-9]?))?|{CPU_TENSORS}", device)):
        raise ValueError(f"Unknown device {device!r}. Use 'cpu', 'cuda', or one GPU by its number, such as 'cuda:1'.")
    power = parameters.get("p", 2)
    if metric not in METRICS and (metric, power) != ("minkowski", 2):
        named = f"'minkowski' with p={power}" if metric == "minkowski" else repr(metric)
        raise ValueError(
            f"device={device!r} serves only Euclidean and cosine distance, not {named}; "
            "choose one of those, or use device='cpu'."
        )
    if is_sparse:
        raise ValueError(f"device={device!r} needs dense rows, but X is sparse; pass X.toarray(), or use device='cpu'.")
    _torch_device(device)


def make_engine(points: Points, device: str) -> Engine:
    place = _torch_device(device)  # checked again, since an unpickled index may be on another machine
    from knearest.gpu.engine import TensorScan

    return TensorScan(points, place)


def _torch_device(device: str) -> Any:
    if find_spec("torch") is None:
        raise ModuleNotFoundError(
            f"device={device!r} needs PyTorch. Use device='cpu', or in your clone of knearest run: "
            'pip install ".[gpu]"',
            name="torch",
        )
    import torch

    if device == CPU_TENSORS:
        return torch.device("cpu")
    if not torch.cuda.is_available():
        cause, cure = (
            ("finds none", "Check the driver and CUDA_VISIBLE_DEVICES")
            if torch.backends.cuda.is_built()
            else ("was built without CUDA", "Install a CUDA build of PyTorch")
        )
        raise RuntimeError(
            f"device={device!r} needs a GPU, but PyTorch {torch.__version__} {cause}. {cure}, or use device='cpu'."
        )
    # A bare "cuda" is pinned here, because each worker thread has a current device of its own.
    number, count = int(device.partition(":")[2] or torch.cuda.current_device()), torch.cuda.device_count()
    if number >= count:
        raise ValueError(f"There is no device {device!r}; the last GPU that PyTorch sees is 'cuda:{count - 1}'.")
    return torch.device("cuda", number)
