"""`test`: what it prints."""

from collections import Counter
from dataclasses import asdict
from pathlib import Path

from binsync.admin.offline.testing import default_file, run_tests
from binsync.cli.reports import say, say_json
from binsync.cli.terminal import output
from binsync.config.loading import load


def test(config_file: Path, file: Path | None, json: bool) -> int:
    output()
    results = run_tests(load(config_file, unchecked=[]), file or default_file(config_file))
    counts = Counter(result.state for result in results)
    if json:
        tests = [asdict(result) | {"state": result.state} for result in results]
        say_json({"ok": counts["passed"] == len(results), "tests": tests})
    else:
        for result in results:
            say(f"{result.state}: {result.name}" + f" ({result.where})" * (result.state != "passed"))
            for line in filter(None, [result.undecided, *result.dead_letters, *result.differences]):
                say(f"  {line}")
        say(", ".join(f"{count} {state}" for state, count in counts.items()))
    return int(counts["passed"] < len(results))
