"""Runs mixed loads and replication through cuts and kills, and checks every row and that nothing grows."""

import argparse
import random
import shutil
import signal
import sys
import tempfile
import time
from collections import Counter
from contextlib import ExitStack
from pathlib import Path

import headrace

from soak import Breach
from soak.audit import Auditor, check_lake, check_no_strays
from soak.journal import DUPLICATE, RETRIED, Journal
from soak.levels import Levels, of_lake, of_metrics, of_process
from soak.plan import LANES, TARGETS, TICK
from soak.rig import PATIENCE, Rig

LEAST_MINUTES_FOR_LEVELS = 10
KILL_CHANCE = 0.12  # At each tick, for each kind of process, and for a cut by the source.


class Soak:
    def __init__(self, folder: Path, seed: int, minutes: float) -> None:
        self.folder = folder
        self.lake = folder / "lake"
        self.seed = seed
        self.minutes = minutes
        self.is_long = minutes >= LEAST_MINUTES_FOR_LEVELS
        self.scale = min(minutes / 30, 1)  # A short run has smaller rounds, to have several.
        self.reader = headrace.Lake(self.lake, create_if_missing=True)
        self.auditors = [Auditor(self.reader, folder, seed, target, self.scale) for target in TARGETS]
        self.journals = {lane: Journal(folder, lane) for lane in LANES}
        self.levels = Levels()

    def run(self) -> None:
        with ExitStack() as stack:
            rig = Rig(stack, self.folder, self.seed, self.reader)
            self._endure(rig)
            self._let_replicators_catch_up(rig)
            # A server that stops waits half a minute for a killed client, which a short run does without.
            for process in [*rig.clients, *rig.replicators, *(rig.servers if self.is_long else [])]:
                process.stop()
        for auditor in self.auditors:
            auditor.audit(clients_ended=True)
        self._report(rig)
        risen = self._report_levels()
        check_lake(self.lake)
        check_no_strays(self.lake)
        for server in rig.servers:
            server.check_log()
        if risen:
            raise Breach(f"not level: {'; '.join(risen)}")

    def _endure(self, rig: Rig) -> None:
        dice = random.Random(f"kills {self.seed}")
        ticks = max(round(self.minutes * 60 / TICK), 1)
        start = time.monotonic()
        for tick in range(ticks):
            # Most loads are under way just after a tick.
            time.sleep(TICK - time.monotonic() % TICK + dice.uniform(0, 0.25))
            for process in (rig.servers[1], rig.clients[1], rig.replicators[1]):
                if tick == 0 or dice.random() < KILL_CHANCE:
                    rig.restart(process)
            if dice.random() < KILL_CHANCE:
                rig.cut_source()
            self._check_progress(rig)
            if tick % 4 == 0:
                for auditor in self.auditors:
                    auditor.audit()
            if tick % 20 == 19:
                check_lake(self.lake)
                print(f"{(time.monotonic() - start) / 60:3.0f} min: {len(self._marks()):,} loads", flush=True)
            # Between the bursts, so that what is measured is what stays.
            time.sleep(max(TICK * 0.7 - time.monotonic() % TICK, 0))
            part = (time.monotonic() - start) / (self.minutes * 60)
            self._measure(rig, part)
            if part >= 1:
                break

    def _let_replicators_catch_up(self, rig: Rig) -> None:
        for replicator in rig.replicators:
            last = replicator.schema.stop_writing()
            while replicator.schema.model.number != last:
                time.sleep(0.1)
                self._check_progress(rig)

    def _measure(self, rig: Rig, part: float) -> None:
        # Each connection to the catalog caches pages and statements, and the newest labels are in memory.
        values = of_process("server", rig.servers[0].pid, cache_mib=8) | of_metrics(rig.servers[0].http[0])
        values |= of_process("client", rig.clients[0].pid) | of_lake(self.lake)
        values |= of_process("replicator", rig.replicators[0].pid)
        self.levels.add(part, values)
        with (self.folder / "levels.tsv").open("a") as file:
            if file.tell() == 0:
                print("part", *(gauge.name for gauge in values), sep="\t", file=file)
            print(*(f"{value:.3f}" for value in (part, *values.values())), sep="\t", file=file)

    def _check_progress(self, rig: Rig) -> None:
        for process in rig.processes:
            process.check_alive()
        for lane, journal in self.journals.items():
            if time.time() - journal.path.stat().st_mtime > PATIENCE:
                raise Breach(f"{lane} has loaded nothing for {PATIENCE} seconds")
        for replicator in rig.replicators:
            if replicator.has_copied():
                replicator.schema.audit()
            if time.monotonic() - replicator.schema.advanced_at > PATIENCE:
                raise Breach(f"the {replicator.name} has got nowhere for {PATIENCE} seconds")

    def _marks(self) -> str:
        return "".join(line for journal in self.journals.values() for line in journal.rounds())

    def _report(self, rig: Rig) -> None:
        marks = Counter(self._marks())
        print(f"{marks.total():,} loads: {marks[RETRIED]:,} retried, {marks[DUPLICATE]:,} found committed")
        print(", ".join(f"{count:,} {fault}" for fault, count in sorted(rig.faults.items())))
        print(f"\n{'':12}{'rows':>12}{'tables':>8}{'checks':>8}")
        for each in self.auditors:
            print(f"{each.target.name:12}{each.rows:12,}{each.journal.round() + 1:8}{each.checks:8}")
        for replicator in rig.replicators:
            schema = replicator.schema
            print(f"the {replicator.name}: {schema.model.number:,} transactions, {schema.checks} checks")

    def _report_levels(self) -> list[str]:
        """Returns what has risen."""
        if not self.is_long:
            print(f"Levels are judged in runs of {LEAST_MINUTES_FOR_LEVELS} minutes or more.")
            return []
        lines, risen = self.levels.judge()
        print("", *lines, sep="\n")
        return risen


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev soak", description=__doc__)
    parser.add_argument("--minutes", type=float, default=30, help="how long to load (default: 30)")
    parser.add_argument("--seed", type=int, default=1, help="of the rows, cuts and kills (default: 1)")
    parser.add_argument("--keep", action="store_true", help="keep the lake and the logs, as after a breach")
    arguments = parser.parse_args()
    if not 0 < arguments.minutes < float("inf"):
        parser.error("--minutes must be more than 0")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    folder = Path(tempfile.mkdtemp(prefix="headrace-soak-"))
    print(f"Seed {arguments.seed}, {arguments.minutes:g} minutes, in {folder}", flush=True)
    try:
        Soak(folder, arguments.seed, arguments.minutes).run()
    except (Breach, headrace.Error) as breach:
        sys.exit(f"BREACH: {breach}\nThe lake, the logs and levels.tsv are in {folder}")
    except KeyboardInterrupt:
        sys.exit(f"Interrupted. The lake, the logs and levels.tsv are in {folder}")
    if not arguments.keep:
        shutil.rmtree(folder)
    print("ok")


if __name__ == "__main__":
    main()
