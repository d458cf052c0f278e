"""Adds up a run of `meson test`. Usage: tally.py TESTLOG_JSON SANITIZER_REPORT_FOLDER

A program that prints "N passed, N failed[, N skipped]" counts as that many tests, and any other
as one.
"""

import json
import re
import sys
from dataclasses import dataclass
from pathlib import Path

COUNTS = re.compile(r"^(\d+) passed, (\d+) failed(?:, (\d+) skipped)?$", re.MULTILINE)
SKIP_NOTICE = re.compile(r"^skipped: .*$", re.MULTILINE | re.IGNORECASE)
# Beside ASan, GCC's UBSan writes to standard error whatever its log_path says.
UBSAN_REPORT = re.compile(r"^\S+:\d+: runtime error: .*$", re.MULTILINE)


@dataclass
class Tally:
    passed: int = 0
    failed: int = 0
    skipped: int = 0

    def add_program(self, result: str, output: str) -> None:
        succeeded = result in ("OK", "EXPECTEDFAIL")
        own_counts = COUNTS.findall(output)
        if own_counts:
            passed, failed, skipped = (int(count or 0) for count in own_counts[-1])
        else:
            passed, failed, skipped = int(succeeded), 0, int(result == "SKIP")
        if not succeeded and result != "SKIP":
            failed = max(failed, 1)  # it crashed or ran out of time
        self.passed += passed
        self.failed += failed
        self.skipped += skipped

    def __str__(self) -> str:
        skipped = f", {self.skipped} skipped" if self.skipped else ""
        return f"{self.passed} passed, {self.failed} failed{skipped}"


def main(log: Path, reports: Path) -> int:
    tally = Tally()
    findings = [f"{path}:\n{path.read_text(errors='replace')}" for path in reports.iterdir()]
    for line in log.read_text(encoding="utf-8").splitlines():
        program = json.loads(line)
        output = program.get("stdout") or ""
        tally.add_program(program["result"], output)
        for notice in SKIP_NOTICE.findall(output):
            print(f"{program['name']}: {notice}")
        findings += UBSAN_REPORT.findall(program.get("stderr") or "")
    for finding in findings:
        print(finding)
    tally.failed = max(tally.failed, len(findings))  # most have failed their test already
    print(tally)
    return int(tally.failed > 0)


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]), Path(sys.argv[2])))
