"""Time knearest.Index, build plus search, beside other exact searches. README.md gives the method."""

import argparse
import json
import sys
from contextlib import ExitStack
from fnmatch import fnmatch
from pathlib import Path

from benchmarks.contenders import CONTENDERS
from benchmarks.datasets import MissingDataError
from benchmarks.measure import Process, machine, note
from benchmarks.race import Race
from benchmarks.report import render
from benchmarks.workloads import WORKLOADS, Workload


def parse() -> tuple[argparse.Namespace, list[Workload]]:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.speed", description=__doc__)
    add = parser.add_argument
    add("-s", "--suite", nargs="+", choices=["main", "awkward", "metrics"], help="default: main")
    add("-w", "--workload", nargs="+", metavar="NAME", help="names, or patterns such as 'gaussian-*'")
    add("-c", "--contender", nargs="+", choices=[*CONTENDERS, "peers"], default=list(CONTENDERS), help="default: all")
    add("-r", "--repeats", type=int, choices=range(1, 10), default=3, metavar="N", help="best of N (default: 3)")
    add("-o", "--json", type=Path, default=Path("build/speed.json"), help="default: %(default)s")
    add("-v", "--verbose", action="store_true", help="show every trial and run")
    arguments = parser.parse_args()
    if "peers" in arguments.contender:
        arguments.contender += [name for name in CONTENDERS if name != "knearest"]
    suites = arguments.suite or (None if arguments.workload else ["main"])
    chosen = [work for work in WORKLOADS.values() if suites is None or work.suite in suites]
    for pattern in arguments.workload or ():
        if not any(fnmatch(work.name, pattern) for work in chosen):
            parser.error(f"no workload is named {pattern}; choose from {', '.join(work.name for work in chosen)}")
    return arguments, [work for work in chosen if any(fnmatch(work.name, p) for p in arguments.workload or ["*"])]


def main() -> int:
    arguments, workloads = parse()
    record = {"machine": machine(), "workloads": {}}
    arguments.json.parent.mkdir(parents=True, exist_ok=True)
    with ExitStack() as stack:
        scouts = {name: stack.enter_context(Process()) for name in CONTENDERS}
        for work in workloads:
            note(work.name)
            try:
                race = Race(work, scouts, arguments.repeats, note if arguments.verbose else lambda _: None)
            except MissingDataError as error:
                note(f"  skipped: {error}")
                continue
            allowed = ("knearest", "scikit-learn") if work.only_scikit_learn else CONTENDERS
            record["workloads"][work.name] = race.hold([name for name in allowed if name in arguments.contender])
            arguments.json.write_text(json.dumps(record, indent=1))  # after each, so that an interruption loses one
    print(render(record))
    ours = [race["results"].get("knearest", {}) for race in record["workloads"].values()]
    return int(any(result.get("fault") or result.get("error") for result in ours))


if __name__ == "__main__":
    sys.exit(main())
