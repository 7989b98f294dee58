"""Reading a table as people save it."""

import os
from collections.abc import Collection
from pathlib import Path
from typing import Literal

import pandas as pd
from openpyxl.utils import range_boundaries

from mlpcourse.tabular import layout
from mlpcourse.tabular.columns import MISSING, MISSING_AMONG_NUMBERS, Column, as_numbers
from mlpcourse.tabular.files import find_separator, read_sheet, read_text, require_size

_UNREADABLE = (".xls", ".xlsb", ".ods", ".numbers", ".json", ".parquet", ".zip", ".gz")
_STRAY = (
    "Column {column.name!r} holds {column.kind}s, but row {row} has {cell!r}. Correct it, or pass gaps=[{cell!r}] to "
    "read it as missing, skip=[{row}] to leave the row out, or text=[{column.name!r}] to read the column as text."
)


def read_table(
    path: str | os.PathLike[str],
    *,
    header: int | Literal["auto"] | None = "auto",
    skip: Collection[int] = (),
    cells: str | None = None,
    text: Collection[str] = (),
    gaps: Collection[str] = (),
    decimal: Literal[".", ","] | None = None,
    dayfirst: bool | None = None,
    latest_year: int | None = None,
    separator: str | None = None,
    encoding: str = "utf-8",
    sheet: str | None = None,
) -> pd.DataFrame:
    """Read a CSV, TSV or xlsx file of up to 200 MB into columns of numbers, dates, booleans and text.

    Where the file can be read in two ways, a `ValueError` names the place and the argument that settles it.
    Rows are numbered as a spreadsheet shows them, from 1.

    Args:
        path: The file.
        header: The row with the columns' names; rows above it are left out. `None` gives `column_1`, `column_2`, ...
        skip: Rows to leave out, such as a row of units or of totals.
        cells: The range that holds the table and its header, such as `"A:D"`, `"1:200"` or `"A1:D200"`.
        text: Columns to keep as they are written. In them only an empty cell or one of `gaps` is missing.
        gaps: Further spellings of a missing value, such as `["unknown", "-999"]`.
        decimal: The mark before the decimals. The other one may then separate thousands.
        dayfirst: Whether 01/02/2024 is the first of February.
        latest_year: A two-digit year is read as one of the hundred years that end with this one.
        separator: The character between cells in a text file. Comma, semicolon, tab and `|` are found without it.
        encoding: The encoding of a text file.
        sheet: Which sheet to read, if several sheets of a workbook have contents.
    """
    path = Path(path).expanduser()
    if path.suffix.lower() in _UNREADABLE:
        raise ValueError(f"read_table reads CSV, TSV and xlsx files, not {path.suffix}. Save the table as one of them.")
    if header not in ("auto", None) and (type(header) is not int or header < 1):
        raise ValueError(f"header must be a row number, counted from 1, or None if there is no header, not {header!r}.")
    if decimal not in (None, ".", ","):
        raise ValueError(f'decimal must be "." or ",", not {decimal!r}.')
    if separator is not None and len(separator) != 1:
        raise ValueError(f"separator must be one character, not {separator!r}.")
    require_size(path.stat().st_size, "The file has")
    text, gaps = ([given] if isinstance(given, str) else list(map(str, given)) for given in (text, gaps))

    if workbook := path.suffix.lower() in (".xlsx", ".xlsm"):
        grid, merged = read_sheet(path, sheet)
        widths = pd.Series(grid.columns.max(), grid.index)
    else:
        separator, merged = separator or find_separator(path, encoding), {}
        grid, widths = read_text(path, encoding, separator)
    left, top, right, bottom = range_boundaries(cells) if cells else [None] * 4
    grid = grid.drop([skip] if isinstance(skip, int) else list(skip), errors="ignore").loc[top:bottom, left:right]
    table = layout.find_table(grid, widths, merged, header, check_sides=not left)
    if unknown := [name for name in text if name not in table]:
        raise ValueError(f"text= names {unknown[0]!r}, but the columns are {list(table)}.")

    columns = [Column(table[name], gaps, latest_year) for name in table if name not in text]
    if not bottom:
        layout.refuse_footer(table, columns)
    codes = [column.name for column in columns if _holds_codes(column, workbook and not decimal)]
    numeric = [column for column in columns if column.kind == "number" and column.name not in codes]
    usual = "." if workbook or separator in (",", " ") else None
    marks = [decimal] * len(numeric) if decimal else _decimal_marks(numeric, usual)
    read = {column.name: _numbers(column, mark, gaps) for column, mark in zip(numeric, marks)}
    read |= {name: table[name].astype(str).mask(lambda cells: cells.isin(["", *gaps])) for name in text}
    for column in columns:
        if column.kind == "date":
            order = None if dayfirst is None else "day first" if dayfirst else "month first"
            read[column.name] = column.spread(column.convert(order, _STRAY))
        elif column.name not in read:
            read[column.name] = _text_or_booleans(column, gaps)
    result = pd.DataFrame(read)[table.columns].reset_index(drop=True)
    # What a data frame's types cannot say, for the estimators.
    result.attrs = {"mlpcourse_units": {c.name: c.unit for c in numeric if c.unit}, "mlpcourse_text": text + codes}
    return result


def _holds_codes(column: Column, in_workbook: bool) -> bool:
    """Whether reading the digits as numbers would lose something: a leading zero, a last digit, or the 0 of 3.10."""
    if column.kind != "number" or column.unit or (values := column.readings[column.best[0]]).hasnans:
        return False
    texts = column.cells[[isinstance(cell, str) for cell in column.cells]] if in_workbook else column.cells[:0]
    versions = texts.str.fullmatch(r"\d+\.\d+0").any() and column.cells.astype(str).str.fullmatch(r"\d+\.\d").any()
    if (versions := versions or values[texts.index].duplicated().any()) and len(texts) < len(values):
        raise ValueError(f"{column.locate(texts)} is text among numbers. Pass text=[{column.name!r}], or decimal='.'.")
    if (values % 1 == 0).all() and (digits := column.cells.astype(str)).str.isdecimal().all():
        one_length = digits.str.len().min() == digits.str.len().max() > 2
        return (digits.str.match(r"0\d").any() and (one_length or len(texts) == len(values))) or values.max() >= 2**53
    return versions


def _decimal_marks(columns: list[Column], usual: str | None) -> list[str | None]:
    """Each column's decimal mark, or None if nobody can say. `usual` is the mark in most files of this kind."""
    proofs = {c.settled: c.locate(c.cells[c.readings.isna().any(axis=1)]) for c in reversed(columns) if c.settled}
    if any(isinstance(cell, float) for column in columns for cell in column.cells.iloc[:20]):
        proofs["."] = "numeric cells"
    if len(proofs) > 1:
        raise ValueError(f"The file has both {proofs['.']} and {proofs[',']}. Pass decimal=, or text= if one is text.")

    def mark(column: Column) -> str | None:
        if column.ambiguous.empty:
            return column.settled
        shown, others = "." if "." in column.ambiguous.iloc[0] else ",", next(iter(proofs), None)
        # Another column alone never turns 1.755 into 1755: the kind of file, or an 850 beside it, must agree.
        thousands = others == usual or (not usual and column.readings[shown].drop(column.ambiguous.index).max() >= 100)
        return shown if shown == (others or usual) else others if thousands else None

    return [mark(column) for column in columns]


def _numbers(column: Column, mark: str | None, gaps: list[str]) -> pd.Series:
    other_mark = f"Column {{column.name!r}} has values such as {{cell}}, but the decimal mark is {mark!r}. Pass text=."
    values = column.convert(mark, other_mark if mark and mark not in column.best else _STRAY)
    if gaps:  # -999 stands for -999.0 too
        codes = as_numbers(pd.Series(gaps, dtype=object))
        values = values[~values.isin(codes[mark or "."].fillna(codes["."]))]
    return column.spread(values.astype("int64") if ((values % 1 == 0) & (values.abs() < 2**53)).all() else values)


def _text_or_booleans(column: Column, gaps: list[str]) -> pd.Series:
    name, cells, written = column.name, column.cells.astype(str), column.distinct.astype(str)
    if len(cells) and cells.str.lower().isin(["true", "false"]).all():
        flags = column.spread((cells.str.lower() == "true").astype("boolean"))
        return flags if flags.hasnans else flags.astype(bool)
    if len(cells) > 1 and "NA" not in gaps and "NA" in written.values and cells.str.fullmatch("[A-Z]{2}").all():
        raise ValueError(f"In {name!r}, 'NA' could be a code or a missing value. Pass text=[{name!r}] or gaps=['NA'].")
    missing = MISSING_AMONG_NUMBERS if column.kind == "number" else MISSING
    written = written[~written.isin([*gaps, *(missing - {"-", "--"} if "+" in cells.values else missing)])]
    return column.spread(written if len(written) else written.astype(float))
