"""Time Index(device="cuda") beside tiled torch.cdist plus topk. docs/gpu.md gives the method."""

import argparse
import sys
from functools import partial

import numpy as np
import torch

from benchmarks.measure import machine, note, timed
from knearest import Index

PEER_TILES = [(512, 2**20), (2048, 2**17), (8192, 2**15), (512, 2**15)]  # queries and rows; the fastest counts
CHECKED_QUERIES = 1000


def best_of_three(call):
    """After a warm-up. Every call here ends with its result on the host, so the clock waits for the device."""
    call()
    return min((timed(call) for _ in range(3)), key=lambda run: run[0])


def upload(X: np.ndarray, place: str) -> torch.Tensor:
    rows = torch.from_numpy(X).to(place)
    rows[-1, -1].item()
    return rows


def peer_search(rows: torch.Tensor, Q: np.ndarray, k: int, tile: tuple[int, int]) -> tuple[np.ndarray, np.ndarray]:
    distances, neighbors = [], []
    for queries in torch.from_numpy(Q).to(rows.device).split(tile[0]):
        parts = [torch.cdist(queries, part).topk(min(k, len(part)), largest=False) for part in rows.split(tile[1])]
        best = torch.cat([part.values for part in parts], dim=1).topk(k, largest=False)
        numbers = torch.cat([part.indices + at * tile[1] for at, part in enumerate(parts)], dim=1)
        distances.append(best.values)
        neighbors.append(numbers.gather(1, best.indices))
    return torch.cat(distances).cpu().numpy(), torch.cat(neighbors).cpu().numpy()


def time_peer(X: np.ndarray, Q: np.ndarray, k: int, place: str) -> tuple[float, float]:
    building, rows = best_of_three(partial(upload, X, place))
    times = []
    for tile in PEER_TILES:
        try:
            times.append(best_of_three(partial(peer_search, rows, Q, k, tile))[0])
        except torch.OutOfMemoryError:
            note(f"  the peer's tiles of {tile} do not fit")
    return building, min(times)


def measured_peak(place: str) -> float:
    """Operations a second in a large square float16 product."""
    size, repeats = (128, 1) if place == "cpu" else (8192, 20)
    square = torch.randn(size, size, device=place).half()

    def multiply() -> None:
        for _ in range(repeats):
            result = square @ square.T
        result[0, 0].item()

    return 2 * size**3 * repeats / best_of_three(multiply)[0]


def main(argv: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.gpu", description=__doc__)
    parser.add_argument("--device", default="cuda", help="torch:cpu only shows that the script works")
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--columns", type=int, nargs="+", default=[96, 768])
    parser.add_argument("--queries", type=int, default=20_000)
    parser.add_argument("-k", type=int, default=10)
    options = parser.parse_args(argv)
    try:
        Index([[0.0]], device=options.device)
    except (RuntimeError, ValueError) as error:
        parser.error(str(error))
    place, k, status = options.device.removeprefix("torch:"), options.k, 0
    peak, card = measured_peak(place), "No GPU" if place == "cpu" else torch.cuda.get_device_name(place)
    print(f"{card}, measured peak {peak / 1e12:.3g} TFLOP/s; PyTorch {torch.__version__}; {machine()}\n")
    print(f"Seconds for {options.queries:,} queries, k={k}.\n")
    print("| rows | build | search | peer's build | peer's search | speed-up | of search alone | of peak | answers |")
    print("|---" * 9 + "|")
    for columns in options.columns:
        rng = np.random.default_rng(columns)
        X, Q = (rng.standard_normal((count, columns), np.float32) for count in (options.rows, options.queries))
        building, index = best_of_three(partial(Index, X, device=options.device))
        searching, found = best_of_three(partial(index.search, Q, k))
        del index
        same = np.array_equal([part[:CHECKED_QUERIES] for part in found], Index(X).search(Q[:CHECKED_QUERIES], k))
        status |= not same
        peer = time_peer(X, Q, k, place)
        cells = [
            f"{len(X):,} × {columns}",
            *(f"{seconds:.3f}" for seconds in (building, searching, *peer)),
            f"{sum(peer) / (building + searching):.2f}x",
            f"{peer[1] / searching:.2f}x",
            f"{2 * X.size * len(Q) / searching / peak:.0%}",
            "the CPU's" if same else "WRONG",
        ]
        print(f"| {' | '.join(cells)} |", flush=True)
    return status


if __name__ == "__main__":
    sys.exit(main())
