"""Markdown tables from benchmarks.speed's JSON. Several files are merged, the later ones winning:

python -m benchmarks.report peers.json ours.json
"""

import json
import sys
from collections.abc import Iterable
from pathlib import Path
from statistics import geometric_mean

from benchmarks.contenders import CONTENDERS

MARKS = {"measured": "", "estimated": "~", "at least": ">"}
LEGEND = (
    "Seconds to build and search. ~ estimated from some of the queries; > at least, from some of the rows; "
    "† missed over 1% of the true neighbours. Compile: what the first run in a new process took beyond the best, "
    "to compile kernels or load them from the cache. MB: peak memory beyond the input, the output included."
)


def markdown(lines: list[dict]) -> str:
    """A table with aligned columns, whose headings are the keys."""
    cells = [list(lines[0]), *([str(cell) for cell in line.values()] for line in lines)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    cells.insert(1, ["-" * width for width in widths])
    return "\n".join("| " + " | ".join(map(str.ljust, line, widths)) + " |" for line in cells)


def summary(ratios: dict[str, float], against: str) -> str:
    worst = min(ratios, key=ratios.get)
    return (
        f"Against {against}, over {len(ratios)}: geometric mean **{geometric_mean(ratios.values()):.2f}x**, "
        f"minimum **{ratios[worst]:.2f}x** ({worst})."
    )


def seconds(result: dict | None) -> str:
    if not result:
        return ""
    if "seconds" not in result:
        return "failed"
    return f"{MARKS[result['timing']]}{result['seconds']:.3g}{'†' if result.get('recall', 1) < 0.99 else ''}"


def megabytes(result: dict) -> str:
    return "" if result.get("peak_bytes") is None else f"{result['peak_bytes'] / 1e6:.0f}"


def section(title: str, races: dict[str, dict]) -> Iterable[str]:
    lines, to_fastest, to_scikit_learn = [], {}, {}
    for name, race in races.items():
        timed = {contender: result for contender, result in race["results"].items() if "seconds" in result}
        ours = timed.pop("knearest", {})
        rival = min(timed, key=lambda peer: timed[peer]["seconds"], default="")
        if ours and rival:
            to_fastest[name] = timed[rival]["seconds"] / ours["seconds"]
        if ours and "scikit-learn" in timed:
            to_scikit_learn[name] = timed["scikit-learn"]["seconds"] / ours["seconds"]
        lines.append(
            {
                "workload": name,
                "rows × columns": f"{race['rows']:,} × {race['columns']:,} {race['dtype']}",
                "queries": f"{race['queries']:,}",
                "k": race["k"],
                "knearest": seconds(race["results"].get("knearest")),
                "build": f"{ours['build_seconds']:.2g}" if ours else "",
                "fastest peer": f"{seconds(timed.get(rival))} {rival}",
                "speed-up": f"{to_fastest[name]:.2f}x" if name in to_fastest else "",
                "over scikit-learn": f"{MARKS[timed['scikit-learn']['timing']]}{to_scikit_learn[name]:.1f}x"
                if name in to_scikit_learn
                else "",
                "answers": (ours["fault"] or "exact") if ours else "",
                "compile": f"{ours['compile_seconds']:.1f}" if ours else "",
                "MB": megabytes(ours),
                "peer's MB": megabytes(timed.get(rival, {})),
            }
        )
    yield f"## {title}"
    yield markdown([{key: cell for key, cell in line.items() if any(o[key] for o in lines)} for line in lines])
    peers = [name for name in CONTENDERS if name != "knearest" and any(name in r["results"] for r in races.values())]
    if to_fastest and peers != ["scikit-learn"]:
        yield summary(to_fastest, "the fastest peer")
    if to_scikit_learn:
        yield summary(to_scikit_learn, "scikit-learn")
    if len(peers) > 1:
        yield markdown(
            [{"workload": name} | {p: seconds(race["results"].get(p)) for p in peers} for name, race in races.items()]
        )
    failures = [
        f"- {contender} on {name}: {result['error'].splitlines()[0]}"
        for name, race in races.items()
        for contender, result in race["results"].items()
        if "error" in result
    ]
    if failures:
        yield "\n".join(failures)


def render(record: dict) -> str:
    sections: dict[str, dict] = {}
    for name, race in record["workloads"].items():
        title = "other metrics, small" if race["only_scikit_learn"] else race["suite"]
        sections.setdefault(title, {})[name] = race
    parts = [part for title, races in sections.items() for part in section(title, races)]
    return "\n\n".join([*parts, LEGEND, record["machine"]])


def merge(records: list[dict]) -> dict:
    workloads: dict[str, dict] = {}
    for record in records:
        for name, race in record["workloads"].items():
            workloads[name] = race | {"results": workloads.get(name, {}).get("results", {}) | race["results"]}
    return records[-1] | {"workloads": workloads}


if __name__ == "__main__":
    print(render(merge([json.loads(Path(name).read_text()) for name in sys.argv[1:]])))
