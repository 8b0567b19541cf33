"""Columns whose meaning lies in a file's own metadata, a unit, a zone or a layout."""

import datetime as dt
import io
import warnings
from contextlib import nullcontext
from dataclasses import replace
from decimal import Decimal

import openpyxl
import pandas as pd
import polars as pl
import pytest
from openpyxl.utils.datetime import CALENDAR_MAC_1904, CALENDAR_WINDOWS_1900

from elmwood._io.tables import streams
from elmwood._io.tables.formulas import inert
from elmwood._io.tables.reader import open_table
from elmwood._tabular import schema as schemas
from elmwood._tabular import table as tables
from elmwood._tabular.names import TableError
from elmwood._tabular.options import ReadOptions


def opened(content, like=None, **flags):
    """Return the values, the schema and all that was said."""
    file = io.BytesIO(content.encode()) if isinstance(content, str) else content
    with (
        warnings.catch_warnings(record=True, action="always") as caught,
        open_table(file, ReadOptions(**flags), like) as table,
    ):
        values = table.read(schema := like or table.learn()).values.to_dict(as_series=False)
    said = [note.text for note in table.notes] + [str(each.message) for each in caught]
    return values, schema, " ".join(said)


def column(cells):
    return "n;x\n" + "".join(f"{k};{cell}\n" for k, cell in enumerate(cells))


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["5%", "0.05", "12.5 %", "-3%"], [0.05, 0.05, 0.125, -0.03]),
        (["5%", "0,05", "12,5%"], [0.05, 0.05, 0.125]),
        (["5%", "0", "12%"], [5, 0, 12]),
        (["$5", "7", "$1,200.50"], [5, 7, 1200.5]),
        (["$5k", "$1.5M", "$900"], [5e3, 1.5e6, 900]),
        (["800", "1.2K", "3M"], [800, 1200, 3e6]),
        (["500 g", "1.5 kg", "2kg"], [500, 1500, 2000]),
        (["5m", "2 km"], [5, 2000]),
        (["30:05:00", "1:00:00", "-0:00:30"], [108_300, 3600, -30]),
        (["2B", "3", "4K"], ["2B", "3", "4K"]),
        (["1st", "2nd", "3rd"], ["1st", "2nd", "3rd"]),
    ],
)
def test_a_plain_scale_is_applied_without_a_word(cells, expected):
    values, schema, said = opened(column(cells))
    assert values["x"] == pytest.approx(expected)
    assert not said
    assert opened(column(cells[1:]), schema)[0]["x"] == pytest.approx(expected[1:])


@pytest.mark.parametrize(
    "cells",
    [
        ["5%", "$5", "€5", "0.05"],
        ["$5", "€5"],
        ["$5k", "€2M"],
        ["5%", "7", "6%"],
        ["0.5%", "0.4"],
        ["5 kg", "7 lb"],
        ["5 kg", "7"],
        ["5 GB", "700 MB"],
        ["USD 5", "EUR 7"],
    ],
)
def test_other_mixed_units_are_refused(cells):
    many = [cell.replace("5", str(k)) for k in range(50, 90) for cell in cells]
    with pytest.raises(TableError, match=r"Column 'x' mixes units.*--categorical 'x'"):
        opened(column(many))


@pytest.mark.parametrize(("first", "last"), [("$5", "€5"), ("0.05", "5%")])
def test_units_that_differ_far_apart_are_refused(monkeypatch, first, last):
    monkeypatch.setattr(streams, "FIRST_BLOCK", 100)
    with pytest.raises(TableError, match="mixes units"):
        opened(column([first] * 200 + [last]))


def test_labels_that_begin_with_digits_are_plain_categories():
    cells = ["1Fam", "2fmCon", "Duplex", "1Fam", "Twnhs"] * 20
    values, _, said = opened(column(cells))
    assert (values["x"], said) == (cells, "")


@pytest.mark.parametrize(
    ("training", "later", "is_refused"),
    [("$5", "€5", 1), ("0.05", "5%", 1), ("5%", "0.05", 1), ("5%", "7", 0), ("$5", "7", 0)],
)
def test_a_later_table_in_another_unit_is_refused(training, later, is_refused):
    with pytest.raises(TableError, match="Column 'x'") if is_refused else nullcontext():
        assert opened(column([later]), opened(column([training]))[1])[0]["x"] == [7]


def test_a_model_that_recorded_no_symbols_reads_as_it_did():
    schema = opened(column(["5%", "0.05", "7%"]))[1]
    old = replace(schema, columns=(schemas.ColumnType("x", "number"),))
    assert opened(column(["5%", "0.05"]), old)[::2] == ({"x": [5, 0.05]}, "")


@pytest.mark.parametrize(
    "cell",
    [
        "20141013T063000",
        "20141013T0630",
        "20141013T063000.000Z",
        "20141013T083000+0200",
        "20141013 063000",
        "20141013_063000",
        "2014-10-13T063000",
        "13OCT2014:06:30:00",
        "13/Oct/2014:08:30:00 +0200",
        "2014年10月13日 06:30",
    ],
)
def test_compact_dates(cell):
    assert opened(column([cell]))[0]["x"] == [dt.datetime(2014, 10, 13, 6, 30)]


def test_dates_of_digits_alone_are_pointed_out_and_read_when_asked():
    content = "n,order_date\n123456,20141013\n201511,20141014\n"
    assert "--date-format %Y%m%d" in opened(content)[2]
    values, schema, _ = opened(content, date_format="%Y%m%d")
    assert values == {
        "n": [123456, 201511],
        "order_date": [dt.datetime(2014, 10, d) for d in (13, 14)],
    }
    assert opened(content, schema)[0] == values
    assert "serial dates" in opened("created_at,n\n45292,1\n45300,2\n")[2]


def test_spelled_times_that_lose_or_gain_their_offset_are_refused():
    zoned, naive = column(["2024-01-31 09:00:00-05:00"]), column(["2024-01-31 09:00:00"])
    with pytest.raises(TableError, match="no zone"):
        opened(naive, opened(zoned)[1])
    with pytest.raises(TableError, match="has a time zone"):
        opened(zoned, opened(naive)[1])
    assert not opened(zoned, opened(zoned)[1])[2]
    assert not opened(naive, opened(column(["2024-01-31T09:00:00Z"]))[1])[2]


def test_long_identifiers_keep_every_digit_and_nanoseconds_stay_numbers(tmp_path):
    for first in (1_500_000_000_000_000_001, 10**19 + 1):
        shops = [first + k % 3 for k in range(30)]
        pl.DataFrame({"x": list(map(Decimal, shops))}).write_parquet(tmp_path / "t")
        for file in (column(shops), tmp_path / "t"):
            assert opened(file)[0]["x"] == list(map(str, shops))
    days = [1_700_000_000 * 10**9 + k % 3 * 86_400 * 10**9 for k in range(30)]
    assert opened(column(days))[0]["x"] == days


def test_a_guess_at_the_header_of_words_is_told():
    assert "line 1 for column names: 'red', 'cat'" in opened("red,cat\nblue,dog\nblue,dog\n")[2]
    assert "line 1 for data" in opened("red,cat\nblue,dog\nred,dog\n")[2]
    assert not opened("red,cat\nblue,dog\n", header=False)[2]


@pytest.mark.parametrize("sep", [" ", "\t", ",", ";"])
@pytest.mark.parametrize("names", [("1", "2"), ("Fiat 128", "Volvo")])
@pytest.mark.parametrize("last", [(2.5, 4), ('"p"', '"q"')])
def test_row_names_as_r_writes_them(sep, names, last):
    rows = [('"a"', '"b"'), (f'"{names[0]}"', 1.5, last[0]), (f'"{names[1]}"', 3, last[1])]
    content = "".join(sep.join(map(str, row)) + "\n" for row in rows)
    values, schema, said = opened(content)
    assert values == {"a": [1.5, 3], "b": ["p", "q"] if last[0] == '"p"' else [2.5, 4]}
    assert "row names" in said
    assert opened(content.rsplit("\n", 2)[0], schema)[0]["a"] == [1.5]
    with open_table(io.BytesIO(content.encode())) as table:
        assert table.find("first") == "a"
        assert tuple(table.read(schema, ["row.names"]).exact["row.names"]) == names


@pytest.mark.parametrize("body", ["1,2,3\n1,4,5\n", "0.25,2,3\n0.75,4,5\n"])
def test_a_short_header_above_no_row_names_is_refused(body):
    with pytest.raises(TableError, match="2 columns, but line 2 has 3"):
        opened("a,b\n" + body)


@pytest.mark.parametrize("epoch", [CALENDAR_WINDOWS_1900, CALENDAR_MAC_1904])
def test_a_workbook_is_read_as_it_is_shown(tmp_path, epoch):
    book = openpyxl.Workbook()
    book.epoch, book.active.sheet_state = epoch, "hidden"
    book.active.append(["lookup"])
    book.active = sheet = book.create_sheet("Data")
    days = [dt.datetime(1905, 3, 1), dt.datetime(2024, 1, 31, 5)]
    clocks, spans = [dt.time(18, 30), dt.time(0)], [dt.timedelta(hours=h) for h in (3, 30.5)]
    for row in [["span", "clock", "day"], *zip(spans, clocks, days, strict=True)]:
        sheet.append(row)
    book.save(path := tmp_path / "book.xlsx")
    values, schema, said = opened(path)
    assert values == {"span": [10_800, 109_800], "clock": clocks, "day": days}
    assert "Read the sheet 'Data'" in said
    sheet.delete_rows(3)
    book.save(path)
    assert opened(path, schema)[0] == {name: cells[:1] for name, cells in values.items()}


def test_an_error_says_which_sheet_was_read(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Exported on Monday"])
    book.create_sheet("Data").append(["price"])
    book.save(path := tmp_path / "book.xlsx")
    with pytest.raises(TableError, match="--sheet chooses among 'Data'"), open_table(path) as table:
        table.find("price")


def test_periods_are_read_later_as_they_were_in_training(tmp_path):
    pytest.importorskip("pyarrow")
    pd.DataFrame({"year": pd.period_range("2020", periods=2, freq="Y")}).to_parquet(tmp_path / "t")
    values, schema, _ = opened(tmp_path / "t")
    assert values == opened(tmp_path / "t", schema)[0] == {"year": [2020, 2021]}
    assert opened(tmp_path / "t", replace(schema, decodes=False))[0] == {"year": [50, 51]}


def test_json_lines_may_have_comments_and_fences():
    assert opened('```json\n// rows\n{"a": 1}\n```\n')[0] == {"a": [1]}


def test_text_that_was_made_inert_reads_back_unless_a_model_learnt_the_apostrophes():
    cells = ["+ve", "-ve", "=1+1", "@a", "'+ve", "''=a", "'tis", "'-1", "-1", "+"]
    content = "n;'=x\n" + column(inert(pl.Series(cells))).partition("\n")[2]
    assert opened(content)[0]["=x"] == cells
    old = replace(opened(column(["a"]))[1], decodes=False)
    assert opened(column(["'+ve"]), old)[0]["x"] == ["'+ve"]


@pytest.mark.slow
def test_reading_plain_columns_together_changes_no_result(monkeypatch, rng):
    cells = ["1", "-20", "1.5", "1,5", "1.234", "1,234", "0.123", "007", "1e3", "NA", "", "1.234e2"]

    def outcomes(contents):
        for content in contents:
            try:
                yield opened(content)
            except TableError as error:
                yield str(error)

    rows = rng.choice(cells, (60, 2, 2))
    contents = ["a;b\n" + "".join(f"{a};{b}\n" for a, b in each) for each in rows]
    together = list(outcomes(contents))
    for module in (schemas, tables):
        monkeypatch.setattr(module, "plain_numbers", lambda *_: {})
    assert together == list(outcomes(contents))
    assert {type(each) for each in together} == {str, tuple}


@pytest.mark.parametrize("spell", [str, lambda value: str(value).replace(".", ",")])
def test_more_columns_of_numbers_take_no_more_queries(monkeypatch, rng, spell):

    def queries(width):
        frame = pd.DataFrame(rng.normal(size=(5, width)).round(4)).add_prefix("c").map(spell)
        frame.iloc[2] = "NA"
        frame.iloc[2, 0] = "1"
        content, calls = frame.to_csv(sep=";", index=False), []
        with monkeypatch.context() as patch:
            lazy = pl.DataFrame.lazy
            patch.setattr(pl.DataFrame, "lazy", lambda self: calls.append(1) or lazy(self))
            opened(content, opened(content)[1])
        return len(calls)

    assert 0 < queries(200) <= queries(20)


def test_signs_within_free_text_are_no_units():
    cells = [f"paid ${k} at {k}% off" for k in range(50)]
    assert opened(column(cells))[0]["x"] == cells
