"""Reads a trace of jobs: the Standard Workload Format, or CSV."""

import csv
import difflib
import gzip
import io
import math
import re
import zlib
from collections.abc import Iterator
from pathlib import Path

from msgspec import Struct

from shim.model.errors import UserError
from shim.model.quantity import CPU
from shim.model.text import decode_text, printable
from shim.offline.reading import limits
from shim.offline.reading.tree import excerpt

GPU = "nvidia.com/gpu"
COLUMNS = ("job", "submit_s", "duration_s", "gpus", "team")

_NUMBERS = ("submit_s", "duration_s", "gpus", "limit_s")
_SWF_FIELDS = 18
_LARGEST = 10**12
_HEADER = re.compile("submit[_ ]s", re.IGNORECASE)
_GROUPED = re.compile(r"[1-9]\d{0,2}\.\d{3}")
"""A thousand or more, in the countries whose spreadsheets separate cells by semicolons."""
_DELIMITERS = ",;\t|"


class TraceJob(Struct, frozen=True, gc=False):
    name: str
    submit: float
    duration: float
    size: int
    """Whole CPUs or GPUs."""
    run_time: float = 0.0
    """What its user asked for, if anything."""
    team: str = ""
    user: str = ""
    group: str = ""


class Trace(Struct):
    resource: str
    jobs: list[TraceJob] = []
    """In order of submission."""
    skipped: int = 0
    """Jobs that never ran, as an SWF file marks them."""


def read_trace(path: Path) -> Trace:
    is_swf = ".swf" in (each.lower() for each in path.suffixes[-2:])
    trace, lines = Trace(CPU if is_swf else GPU), dict[str, int]()
    try:
        for line, job in (_swf_jobs if is_swf else _csv_jobs)(_text(path)):
            if job is None:
                trace.skipped += 1
                continue
            if (first := lines.setdefault(job.name, line)) != line:
                raise ValueError(f"line {line}: job {excerpt(job.name)} is on line {first} too")
            if len(lines) > limits.TRACE_JOBS:
                raise ValueError(f"more than the limit of {limits.TRACE_JOBS:,} jobs")
            trace.jobs.append(job)
        if not trace.jobs:
            raise ValueError("it holds no job")
    except (OSError, EOFError, ValueError, zlib.error) as error:
        raise UserError(printable(f"{path}: {getattr(error, 'strerror', None) or error}")) from None
    trace.jobs.sort(key=lambda job: job.submit)
    return trace


def _text(path: Path) -> str:
    with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
        data = file.read(limits.TRACE_BYTES + 1)
    if len(data) > limits.TRACE_BYTES:
        raise ValueError(f"larger than the limit of {limits.TRACE_BYTES // limits.MIB} MiB")
    return decode_text(data)


def _swf_jobs(text: str) -> Iterator[tuple[int, TraceJob | None]]:
    """A value of -1 is unknown."""
    for line, content in enumerate(text.split("\n"), 1):
        if not (fields := content.partition(";")[0].split()):
            continue
        if len(fields) != _SWF_FIELDS:
            raise ValueError(f"line {line}: {len(fields)} fields, where the format has {_SWF_FIELDS}")
        name, submit, _, duration, given, _, _, asked, limit, _, _, user, group, *_ = fields
        size = _whole(line, "the number of processors", given if asked == "-1" else asked, least=-1)
        seconds, run_time = _number(line, "the run time", duration, -1), _number(line, "the requested time", limit, -1)
        who = (f"{kind}-{number}" if number != "-1" else "" for kind, number in (("user", user), ("group", group)))
        job = TraceJob(name, _number(line, "the submit time", submit), seconds, size, max(run_time, 0), "", *who)
        yield line, job if size > 0 and seconds >= 0 else None


def _csv_jobs(text: str) -> Iterator[tuple[int, TraceJob]]:
    for line, row in _csv_rows(text):
        if blank := next((column for column in COLUMNS if not row[column]), None):
            raise ValueError(f"line {line}: {blank} is empty")
        submit, duration = (_number(line, column, row[column]) for column in ("submit_s", "duration_s"))
        size, run_time = _whole(line, "gpus", row["gpus"]), _number(line, "limit_s", row.get("limit_s") or "0")
        yield line, TraceJob(row["job"], submit, duration, size, run_time, row["team"], row.get("user", ""))


def _csv_rows(text: str) -> Iterator[tuple[int, dict[str, str]]]:
    """The header is the first line that names `submit_s`. A spreadsheet may have put a title above it."""
    lines = io.StringIO(text)
    above, header = next(((n, each) for n, each in enumerate(lines, 1) if _HEADER.search(each)), (1, ""))
    header = header or text.partition("\n")[0]
    delimiter = max(_DELIMITERS, key=header.count)
    rows = csv.reader(lines, delimiter=delimiter, skipinitialspace=delimiter != "\t", strict=True)
    names = [each.strip(' \n"').lower().replace(" ", "_") for each in header.split(delimiter)]
    for column in COLUMNS:
        if names.count(column) != 1:
            raise ValueError(f"line {above}: {_column_fault(column, names)}")
    try:
        for row in rows:
            cells, line = [each.strip() for each in row], above + rows.line_num
            if any(cells[len(names) :]):
                raise ValueError(f"line {line}: {len(cells)} cells, where the header has {len(names)}")
            named = dict.fromkeys(names, "") | dict(zip(names, cells, strict=False))
            for column in _NUMBERS if delimiter == ";" else ():
                if _GROUPED.fullmatch(cell := named.get(column, "")):
                    raise ValueError(f"line {line}: {column} is {cell}, which may mean thousands; remove the point")
            if any(cells):
                yield line, named
    except csv.Error as error:
        raise ValueError(f"line {above + rows.line_num}: {error}") from None


def _column_fault(column: str, names: list[str]) -> str:
    if column in names:
        return f"the header names {column} twice"
    near = difflib.get_close_matches(column, set(names) - set(COLUMNS), 1)
    advice = f"is {excerpt(near[0])} meant?" if near else f"it needs {', '.join(COLUMNS)}. An SWF file ends in .swf"
    return f"the header has no column {column}; {advice}"


def _number(line: int, what: str, text: str, least: int = 0) -> float:
    try:
        number = float(text)
    except ValueError:
        number = math.nan
    if not least <= number <= _LARGEST:
        raise ValueError(f"line {line}: {what} is {excerpt(text)!r}; write a number from {least} to 1e12, as 90 or 1.5")
    return number


def _whole(line: int, what: str, text: str, least: int = 0) -> int:
    if not (number := _number(line, what, text, least)).is_integer():
        raise ValueError(f"line {line}: {what} is {excerpt(text)!r}, which is not a whole number")
    return int(number)
