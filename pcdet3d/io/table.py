"""Rows of text to columns and back, in blocks on several threads. PLY, PCD and CSV share this."""

import csv
import re
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from itertools import islice
from typing import Any, BinaryIO, TextIO

import numpy as np
import pyarrow as pa
import pyarrow.csv
import torch

from pcdet3d.errors import InputError
from pcdet3d.io.scan import Columns

TEXT = np.dtype(object)
COMMENT_MARKS = ("#", "//", "%")
MISSING = ("", "NA", "N/A", "null")
NUMBER = re.compile(r"[+-]?((\d+([.,]\d+|\.)?|[.,]\d+)(e[+-]?\d+)?|nan|inf|infinity)", re.I | re.A)
# A comment or an empty row. A spreadsheet's errors, such as #N/A and #DIV/0!, are no comments.
_COMMENT = rb"(?:#(?!N/A|NV\b|[A-Z/0]+[!?])|//|%)[^\n]*"
_NO_ROW = re.compile(rb"\n(?:" + _COMMENT + rb"|[ \t,;|\x1a]*)(?=\n)")
_COUNT = re.compile(rb"\n[ \t]*(\d+)[ \t]*(?=\n)")
_BLOCK_CHARACTERS, _BLOCK_ROWS = 1 << 21, 1 << 16


@dataclass(frozen=True)
class Dialect:
    separator: str = " "  # a space stands for any run of spaces and tabs
    decimal: str = "."

    def cells(self, line: str) -> list[str]:
        if self.separator == " ":
            line = re.sub(r"[ \t]+", " ", line.strip(" \t\n"))
        try:
            cells = next(csv.reader([line], delimiter=self.separator, skipinitialspace=True))
        except csv.Error as error:
            raise InputError(f"not text with one point a line: {error}") from error
        return [cell.strip() for cell in cells]

    def is_number(self, cell: str) -> bool:
        return bool(NUMBER.fullmatch(cell)) and ",."[self.decimal == ","] not in cell


@dataclass
class Parser:
    """Reads rows whose columns have `types`. Blank lines and comments are passed over."""

    types: Mapping[str, np.dtype]
    dialect: Dialect = field(default_factory=Dialect)
    together: Sequence[str] = ()  # columns that a row must have all or none of
    whole: Sequence[str] = ()  # float columns that become integers if they hold nothing else
    counts: list[int] | None = None  # if given, collects the lines that hold a lone integer

    def read(self, file: TextIO, first_line: int, rows: int | None = None) -> Columns:
        """Read up to `rows` rows or to the end, from a file that stands at line `first_line`."""
        parts: dict[str, list[np.ndarray]] = {name: [] for name in self.types}
        for block in _in_threads(self._parse, _blocks(file, first_line, rows)):
            for name, values in block.items():
                parts[name].append(values)
        return {
            name: np.concatenate(parts.pop(name) or [np.empty(0, kind)])
            for name, kind in self.types.items()
        }

    def _parse(self, block: tuple[int, str]) -> Columns:
        first_line, text = block
        content = text.encode()
        table = self._table(content)
        if table is None or any(column.null_count for column in table.columns):
            content = self._tidy(content)
            if not content.strip():
                return {}
            table = self._table(content)
        try:
            if table is not None and self._is_complete(table):
                return {name: self._typed(name, table[name].to_numpy()) for name in self.types}
        except OverflowError:
            pass
        for number, line in enumerate(text.split("\n"), start=first_line):
            if self._is_row(line) and (fault := self._fault(line)):
                raise InputError(f"line {number} {fault}: {line[:80]!r}")
        raise InputError(f"a line after line {first_line} is no row of numbers")

    def _table(self, content: bytes) -> Any:
        types = {
            name: pa.string() if kind == TEXT else pa.from_numpy_dtype(_parsed_as(kind))
            for name, kind in self.types.items()
        }
        try:
            return pa.csv.read_csv(
                pa.py_buffer(content),
                pa.csv.ReadOptions(
                    use_threads=False, block_size=len(content) + 1, column_names=list(types)
                ),
                pa.csv.ParseOptions(delimiter=self.dialect.separator),
                pa.csv.ConvertOptions(
                    column_types=types, null_values=MISSING, decimal_point=self.dialect.decimal
                ),
            )
        except pa.ArrowInvalid:
            return None

    def _tidy(self, content: bytes) -> bytes:
        def unless_named(found: re.Match[bytes]) -> bytes:
            line = found[0].decode().strip()
            is_point = (
                has_names and line and is_named_row(self.dialect.cells(line), len(self.types))
            )
            return found[0] if is_point else b""

        has_names = next(iter(self.types.values())) == TEXT
        content = _NO_ROW.sub(unless_named, b"\n" + content + b"\n")
        if self.counts is not None:
            self.counts += [int(count) for count in _COUNT.findall(content)]
            content = _COUNT.sub(b"", content)
        if self.dialect.separator != " ":
            return content
        codes = np.frombuffer(content.replace(b"\t", b" "), np.uint8)
        for neighbor, is_needless in ((1, np.less_equal), (-1, np.less)):
            # First the spaces after a space or a line's start, then those before its end.
            codes = codes[(codes != 32) | ~is_needless(np.roll(codes, neighbor), 32)]
        return codes.tobytes()

    def _is_complete(self, table: Any) -> bool:
        gaps = [table[name].is_null() for name in self.together]
        return all(gap.equals(gaps[0]) for gap in gaps) and not (
            self.dialect.separator == " " and any(column.null_count for column in table.columns)
        )

    def _typed(self, name: str, values: np.ndarray) -> np.ndarray:
        kind = self.types[name]
        if name in self.whole and len(values) and (values == np.rint(values)).all():
            largest = np.abs(values).max()
            kind = np.dtype(np.int32 if largest < 2**31 else np.int64 if largest < 2**53 else kind)
        with np.errstate(all="ignore"):
            typed = values.astype(kind)
        if kind.kind in "iu" and (typed != values).any():
            raise OverflowError
        return typed

    def _is_row(self, line: str) -> bool:
        is_count = self.counts is not None and line.strip().isdigit()
        return not is_count and is_row(line)

    def _fault(self, line: str) -> str | None:
        cells = self.dialect.cells(line)
        if len(cells) != len(self.types):
            return f"has {len(cells)} values, not {len(self.types)}, so it is cut off or no point"
        row = dict(zip(self.types, cells, strict=True))
        if len({row[name] in MISSING for name in self.together}) > 1:
            return "lacks a coordinate"
        for name, cell in row.items():
            kind = self.types[name]
            if kind == TEXT or (cell in MISSING and self.dialect.separator != " "):
                continue
            if not self.dialect.is_number(cell):
                return f"has {cell!a} for {name}, not a number like 1234{self.dialect.decimal}5"
            if kind.kind in "iu" and not (
                float(cell).is_integer() and np.iinfo(kind).min <= float(cell) <= np.iinfo(kind).max
            ):
                return f"has {cell!r} for {name}, which the header declares as {kind}"
        return None


def is_row(line: str) -> bool:
    """Whether a line is more than a comment or a spreadsheet's empty row."""
    return not _NO_ROW.match(f"\n{line}\n".encode())


def is_named_row(cells: Sequence[str], width: int) -> bool:
    """Where rows begin with a name, one such as `#5` starts a point and not a comment."""
    return len(cells) == width and sum(bool(NUMBER.fullmatch(cell)) for cell in cells[1:]) >= 3


def write_rows(file: BinaryIO, columns: Columns, dialect: Dialect) -> None:
    """Write each number with the fewest digits that give it back exactly."""

    def format_block(start: int) -> Any:
        arrays = [pa.array(values[start : start + _BLOCK_ROWS]) for values in columns.values()]
        if dialect.decimal != ".":
            arrays = [_with_comma(a) if pa.types.is_floating(a.type) else a for a in arrays]
        table = pa.table(arrays, list(columns))
        try:
            return _format(table, dialect.separator, "none")
        except pa.ArrowInvalid:  # a cell holds the separator
            return _format(table, dialect.separator, "needed")

    size = len(next(iter(columns.values())))
    file.writelines(_in_threads(format_block, range(0, size, _BLOCK_ROWS)))


def _with_comma(numbers: Any) -> Any:
    from pyarrow import compute

    return compute.replace_substring(numbers.cast(pa.string()), ".", ",")


def _format(table: Any, separator: str, quoting: str) -> Any:
    sink = pa.BufferOutputStream()
    options = pa.csv.WriteOptions(include_header=False, delimiter=separator, quoting_style=quoting)
    pa.csv.write_csv(table, sink, options)
    return sink.getvalue()


def _parsed_as(kind: np.dtype) -> np.dtype:
    """Writers put `255.0` into integer columns, so all that float64 holds is parsed as that."""
    return kind if kind.itemsize == 8 else np.dtype(np.float64)


def _blocks(file: TextIO, line: int, rows: int | None) -> Iterator[tuple[int, str]]:
    """Runs of whole lines, each with the number of its first."""
    while True:
        if rows is None:
            text = file.read(_BLOCK_CHARACTERS) + file.readline()
        else:
            lines = list(islice(file, min(rows, _BLOCK_ROWS)))
            rows -= len(lines) - sum(map(str.isspace, lines))
            text = "".join(lines)
        if not text:
            return
        yield line, text
        line += text.count("\n")


def _in_threads(function: Callable[[Any], Any], items: Iterable[Any]) -> Iterator[Any]:
    """`map`, which runs only a few items ahead, so that memory stays flat."""
    threads = torch.get_num_threads()
    with ThreadPoolExecutor(threads) as pool:
        running: deque[Future] = deque()
        for item in items:
            running.append(pool.submit(function, item))
            if len(running) > threads:
                yield running.popleft().result()
        yield from (future.result() for future in running)
