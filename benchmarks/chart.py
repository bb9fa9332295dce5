"""Draws each workload's speed-up over its fastest peer:

python -m benchmarks.chart SPEED.json [MORE.json] PICTURE.png
"""

import json
import sys
from pathlib import Path

from matplotlib.figure import Figure

COLOURS = {"main": "#2a6fb0", "awkward": "#c9772b"}


def speed_up(race: dict) -> float:
    times = {name: result["seconds"] for name, result in race["results"].items() if "seconds" in result}
    ours = times.pop("knearest")
    return min(times.values()) / ours


def main() -> None:
    *runs, picture = map(Path, sys.argv[1:])
    races = {name: race for run in runs for name, race in json.loads(run.read_text())["workloads"].items()}
    figure = Figure(figsize=(9, 3.9), layout="constrained")
    for axis, (suite, colour) in zip(figure.subplots(1, 2, sharex=True), COLOURS.items(), strict=True):
        ratios = {name: speed_up(race) for name, race in races.items() if race["suite"] == suite}
        axis.bar_label(axis.barh(list(ratios), list(ratios.values()), color=colour), fmt="%.1f", padding=2)
        axis.axvline(1, color="black", linewidth=0.8)
        axis.invert_yaxis()
        axis.margins(x=0.1)
        axis.set(title=suite, xlabel="times faster than the fastest peer")
        axis.spines[["top", "right"]].set_visible(False)
    figure.savefig(picture, dpi=100)


if __name__ == "__main__":
    main()
