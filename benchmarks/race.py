"""One workload's race: trials find each peer's best setting, and full runs time those near the front."""

import math
import pickle
import tempfile
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks import runs
from benchmarks.measure import Process, ProcessError
from benchmarks.oracle import Oracle
from benchmarks.runs import Entry, Run
from benchmarks.workloads import Workload

# Each trades the benchmark's length against the risk of overlooking a peer's best. All are ratios of times.
HOPELESS = 2.5  # behind the leading trial: the algorithm's other settings are not tried
FAR = 1.6  # behind the leading peer: not run in full
NEAR = 1.2  # behind the leading peer: worth a second setting, and repeats
TRIAL_ERROR = 1.05  # a second setting's trial must beat the first's full run by this
CHEAP_SECONDS = 0.5  # a run this short is always made
FEW_COLUMNS = 12  # up to here trees are tried first, so that a tight time to beat is known early


class Trial(NamedTuple):
    seconds: float
    timing: str  # "estimated" or "at least"
    entry: Entry


class Race:
    """`scouts` holds each peer's process for trials. Full runs get new ones, so that peak memory is their own."""

    def __init__(self, work: Workload, scouts: dict[str, Process], repeats: int, log: Callable[[str], None]) -> None:
        self.work, self.scouts, self.repeats, self.log = work, scouts, repeats, log
        self.rows, self.queries = work.load()
        self.oracle = Oracle(work, self.rows, self.queries[runs.checked_queries(self.queries.shape[0])])
        self.results: dict[str, dict] = {}

    def hold(self, contenders: list[str]) -> dict:
        """The workload's description, and a result for each contender that applies."""
        with tempfile.TemporaryDirectory() as folder:
            data = Path(folder) / "data.pickle"
            data.write_bytes(pickle.dumps((self.rows, self.queries)))
            entries = [Entry(self.work.name, data, name) for name in contenders]
            self.run_peers(self.try_peers([entry for entry in entries if entry.contender != "knearest"]))
            if "knearest" in contenders:
                self.run_knearest(Entry(self.work.name, data, "knearest", "Index", {}))
        return {
            "suite": self.work.suite,
            "only_scikit_learn": self.work.only_scikit_learn,
            "real": self.work.real,
            "rows": self.rows.shape[0],
            "columns": self.rows.shape[1],
            "queries": self.queries.shape[0],
            "k": self.work.k,
            "dtype": str(self.rows.dtype),
            "results": self.results,
        }

    def try_peers(self, entries: list[Entry]) -> list[Trial]:
        offers = []
        for entry in entries:
            try:
                offers += [(entry, *offer) for offer in self.scouts[entry.contender].call(runs.offers, entry)]
            except ProcessError as error:
                self.fail(entry, error)
        offers.sort(key=lambda offer: offer[-1] != (self.rows.shape[1] <= FEW_COLUMNS))
        trials: list[Trial] = []

        def leader() -> float:
            return min((trial.seconds for trial in trials), default=math.inf)

        def attempt(entry: Entry, tree: bool) -> float:
            if self.work.only_scikit_learn:  # too small to need a trial
                trials.append(Trial(0, "estimated", entry))
                return 0
            patience, timeout = np.clip(leader() / 12, 0.05, 0.4), np.clip(10 * leader(), 10, 120)
            try:
                scout = self.scouts[entry.contender]
                hopeless = max(HOPELESS * leader(), CHEAP_SECONDS)
                found = scout.call(runs.trial, entry, tree, patience, hopeless, timeout=timeout)
            except ProcessError as error:
                self.fail(entry, error)
                return math.inf
            trials.append(Trial(*found, entry))
            self.log(f"  {entry.contender} ({entry}): {found[1]} {found[0]:.3f} s")
            return found[0]

        firsts = [
            attempt(entry._replace(algorithm=name, setting=settings[0]), tree) for entry, name, settings, tree in offers
        ]
        for first, (entry, name, settings, tree) in zip(firsts, offers, strict=True):
            for setting in settings[1:] if first <= HOPELESS * leader() else ():
                attempt(entry._replace(algorithm=name, setting=setting), tree)
        return sorted(trials, key=lambda trial: trial.seconds)

    def run_peers(self, trials: list[Trial]) -> None:
        done: dict[str, list[tuple[Run, Entry]]] = {}

        def fastest(contender: str) -> tuple[Run, Entry]:
            return min(done[contender], key=lambda pair: pair[0].seconds)

        def leader() -> float:
            return min((fastest(contender)[0].seconds for contender in done), default=math.inf)

        with ExitStack() as stack:
            processes = {name: stack.enter_context(Process()) for name in self.scouts}

            def run(entry: Entry) -> None:
                try:
                    result = processes[entry.contender].call(runs.run, entry)
                except ProcessError as error:
                    self.fail(entry, error)
                    return
                done.setdefault(entry.contender, []).append((result, entry))
                self.log(f"  {entry.contender} ({entry}): {result.seconds:.3f} s")

            for seconds, timing, entry in trials:
                if entry.contender in done:  # the trials may have ranked two close settings wrongly
                    promising = seconds * TRIAL_ERROR < fastest(entry.contender)[0].seconds
                    if seconds < NEAR * leader() and (promising or seconds < CHEAP_SECONDS):
                        run(entry)
                elif seconds < max(FAR * leader(), CHEAP_SECONDS):
                    run(entry)
                elif "seconds" not in self.results.get(entry.contender, {}):
                    self.results[entry.contender] = {"seconds": seconds, "timing": timing, "setting": str(entry)}
            for _ in range(self.repeats - 1):
                for contender in [name for name in done if fastest(name)[0].seconds < NEAR * leader()]:
                    run(fastest(contender)[1])
        for contender, pairs in done.items():
            best, entry = fastest(contender)
            self.results[contender] = self.describe([run for run, ran in pairs if ran == entry], entry)
            self.results[contender]["recall"] = self.oracle.recall(best.neighbors)

    def run_knearest(self, entry: Entry) -> None:
        # The warm-up is the whole job, as a small one might take another engine and leave this one uncompiled.
        try:
            with Process() as process:
                first, *rest = [process.call(runs.run, entry) for _ in range(1 + self.repeats)]
        except ProcessError as error:
            self.fail(entry, error)
            return
        result = self.results["knearest"] = self.describe(rest, entry)
        result["compile_seconds"] = max(0, first.seconds - result["seconds"])
        result["fault"] = next(filter(None, (self.oracle.fault(run.distances, run.neighbors) for run in rest)), None)
        self.log(f"  knearest: {result['seconds']:.3f} s, {result['fault'] or 'exact'}")

    def describe(self, repeats: list[Run], entry: Entry) -> dict:
        best = min(repeats, key=lambda run: run.seconds)
        return {
            "seconds": best.seconds,
            "timing": "measured",
            "setting": str(entry),
            "build_seconds": best.build,
            "runs": len(repeats),
            "peak_bytes": repeats[0].peak_bytes,
        }

    def fail(self, entry: Entry, error: ProcessError) -> None:
        self.results.setdefault(entry.contender, {"error": str(error)})
        self.log(f"  {entry.contender} ({entry.algorithm}): {error}")
