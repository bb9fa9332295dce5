"""Time every public call, from arrays and data frames, beside scikit-learn's where it has one. Worst first."""

import argparse
import json
import sys
import tempfile
import warnings
from fnmatch import fnmatch
from functools import partial
from itertools import product
from pathlib import Path
from statistics import geometric_mean

from benchmarks.call_cases import CASES, FORMS, SIZES, Problem
from benchmarks.measure import Process, ProcessError, best_time, machine, note
from benchmarks.report import markdown

SHORT_SECONDS = 0.2  # under this, scikit-learn may be faster without its threads


class ScikitLearn:
    """scikit-learn's neighbour classes and functions under knearest's names, on `n_jobs` threads."""

    def __init__(self, n_jobs: int | None) -> None:
        self.n_jobs = n_jobs

    def __getattr__(self, name: str):
        from sklearn import impute, neighbors

        return impute.KNNImputer if name == "KNNImputer" else partial(getattr(neighbors, name), n_jobs=self.n_jobs)


def time_knearest(name: str, size: str, form: str, folder: Path) -> float:
    import knearest

    warnings.simplefilter("ignore")
    call = CASES[name].prepare(knearest, Problem(size, form, folder))
    call()  # compiles
    return best_time(call)


def time_scikit_learn(name: str, size: str, form: str, folder: Path) -> float:
    warnings.simplefilter("ignore")
    threaded = best_time(CASES[name].prepare(ScikitLearn(-1), Problem(size, form, folder)))
    if threaded > SHORT_SECONDS:
        return threaded
    return min(threaded, best_time(CASES[name].prepare(ScikitLearn(None), Problem(size, form, folder))))


def render(results: list[dict]) -> str:
    def line(result: dict) -> dict:
        rows, columns, _ = SIZES[result["size"]]
        return {"call": result["call"], "rows × columns": f"{rows:,} × {columns}", "from": result["form"]}

    def milliseconds(seconds: float) -> str:
        return f"{1e3 * seconds:,.0f}" if seconds >= 0.1 else f"{1e3 * seconds:.3g}"

    compared = sorted((result for result in results if "ratio" in result), key=lambda result: result["ratio"])
    alone = sorted((r for r in results if "ratio" not in r and "error" not in r), key=lambda r: -r["seconds"])
    parts = []
    if compared:
        lines = [
            line(result)
            | {
                "knearest, ms": milliseconds(result["seconds"]),
                "scikit-learn, ms": milliseconds(result["peer_seconds"]),
                "speed-up": f"{result['ratio']:.2f}x",
                "goal": f"{result['goal']}x{' missed' * (result['ratio'] < result['goal'])}" if result["goal"] else "",
            }
            for result in compared
        ]
        parts += [markdown(lines), f"Geometric mean **{geometric_mean(r['ratio'] for r in compared):.1f}x**."]
    if alone:
        parts += [markdown([line(result) | {"knearest, ms": milliseconds(result["seconds"])} for result in alone])]
    if failed := {result["call"]: result["error"] for result in results if "error" in result}:
        parts += ["\n".join(f"- {call} failed: {error.splitlines()[0]}" for call, error in failed.items())]
    return "\n\n".join([*parts, machine()])


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.calls", description=__doc__)
    parser.add_argument("calls", nargs="*", default=["*"], metavar="CALL", help="names, or patterns such as '*radius*'")
    parser.add_argument("-s", "--size", nargs="+", choices=list(SIZES), default=list(SIZES))
    parser.add_argument("-f", "--form", nargs="+", choices=FORMS, default=FORMS)
    parser.add_argument("-o", "--json", type=Path, default=Path("build/calls.json"), help="default: %(default)s")
    arguments = parser.parse_args()
    names = [name for name in CASES if any(fnmatch(name, pattern) for pattern in arguments.calls)]
    if not names:
        parser.error(f"no such call; choose from: {'; '.join(CASES)}")
    arguments.json.parent.mkdir(parents=True, exist_ok=True)
    results = []
    with Process() as ours, Process() as theirs:
        for size in arguments.size:
            with tempfile.TemporaryDirectory() as folder:
                for name, form in product(names, arguments.form):
                    case, inputs = CASES[name], (name, size, form, Path(folder))
                    if size not in case.sizes or form not in case.forms:
                        continue
                    note(f"{name}; {size}; {form}")
                    result = {"call": name, "size": size, "form": form, "goal": case.goals.get(size)}
                    try:
                        result["seconds"] = ours.call(time_knearest, *inputs)
                        if case.has_peer:
                            result["peer_seconds"] = theirs.call(time_scikit_learn, *inputs)
                            result["ratio"] = result["peer_seconds"] / result["seconds"]
                    except ProcessError as error:
                        result["error"] = str(error)
                    results.append(result)
                    arguments.json.write_text(json.dumps(results, indent=1))
    print(render(results))
    return int(any("error" in result for result in results))


if __name__ == "__main__":
    sys.exit(main())
