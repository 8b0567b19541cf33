import datetime as dt
import gzip
import io
import json
import sys
import zipfile
from dataclasses import replace

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pytest

from elmwood._io.tables import records, streams, workbooks
from elmwood._io.tables.reader import open_table
from elmwood._tabular import options
from elmwood._tabular.names import TableError
from elmwood._tabular.options import ReadOptions
from elmwood._tabular.table import read_frame

CLEAN = "town,size,day\nKöln,1234.5,2024-01-31\nAyr,,2024-02-01\nEly,-0.25,2023-12-25\n"
DAYS = [dt.datetime(2024, 1, 31), dt.datetime(2024, 2, 1), dt.datetime(2023, 12, 25)]
EXPECTED = {"town": ["Köln", "Ayr", "Ely"], "size": [1234.5, None, -0.25], "day": DAYS}


def as_file(content):
    if isinstance(content, str):
        content = content.encode()
    return io.BytesIO(content) if isinstance(content, bytes) else content


def learn(content, target=None, **flags):
    with open_table(as_file(content), ReadOptions(**flags)) as table:
        return table.learn(target)


def read(content, like=None, **flags):
    with open_table(as_file(content), ReadOptions(**flags), like) as table:
        return table.read(like or table.learn()).values.to_dict(as_series=False)


def warnings_of(content):
    with open_table(as_file(content)) as table:
        table.read(table.learn())
    return " ".join(note.text for note in table.notes if note.warning)


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr(streams, "FIRST_BLOCK", 500)
    monkeypatch.setattr(streams, "BLOCK", 3000)
    monkeypatch.setattr(records, "PIECE_CELLS", 1000)


SPELLINGS = {
    "clean": CLEAN,
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.encode("utf-16"),
    "utf-16 unmarked": CLEAN.encode("utf-16-be"),
    "windows": CLEAN.replace("\n", "\r\n").encode("cp1252"),
    "old mac": CLEAN.replace("\n", "\r").rstrip(),
    "gzip": gzip.compress(CLEAN.encode(), mtime=0),
    "tabs": CLEAN.replace(",", "\t"),
    "stray spaces": CLEAN.replace(",", " , "),
    "aligned": CLEAN.replace(",,", ",?,").replace(",", "   "),
    "german": CLEAN.replace(",", ";").replace(".", ",").replace("1234", "1.234"),
    "accounts": CLEAN.replace("1234.5", '"$1,234.50"').replace("-0.25", "(0.25)"),
    "unit": CLEAN.replace("4.5", "4.5 kg").replace(".25", ".25 kg"),
    "gap": CLEAN.replace(",,", ",#DIV/0!,"),
    "title": "Sales, by town\n\n" + CLEAN,
    "padded title": "Sales,,\n,,\n" + CLEAN + ",,\n\n",
    "group names": "place,measures,\n" + CLEAN,
    "units row": CLEAN.replace("day\n", "day\n,kg,\n"),
    "declared separator": "sep=:\n" + CLEAN.replace(",", ":"),
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "total": CLEAN + "Total,1234.25,\n",
    "joined files": CLEAN.replace("Ely", "town,size,day\nEly"),
    "day first": "town,size,day\nKöln,1234.5,31/1/24\nAyr,,1/2/24\nEly,-.25,25/12/23",
    "worded": CLEAN.replace("2024-01-31", '"Jan 31st, 2024"').replace("2024-02-01", "1 Feb 2024"),
    "json lines": "\n".join(
        json.dumps(row, default=str) for row in pl.DataFrame(EXPECTED).to_dicts()
    ),
}


@pytest.mark.parametrize("name", SPELLINGS)
def test_every_spelling_reads_as_the_clean_file(name):
    assert read(SPELLINGS[name]) == EXPECTED
    if name != "unit":
        assert read(SPELLINGS[name], like=learn(CLEAN)) == EXPECTED


@pytest.mark.parametrize(
    ("content", "message", "flags", "first"),
    [
        ("a;b\nx;7\ny;1.234\n", r"'1.234' at line 3.*--decimal", {"decimal": ","}, 7),
        ('a,b\nx,"1,234"\n', r"'1,234' at line 2.*--decimal", {"decimal": "."}, 1234),
        ("b\n1,5\n2,5\n", "--sep", {"sep": ";"}, 1.5),
        ("b,1,2\n5,4,3\n6,7,9\n", r"Line 1.*--header", {"header": True}, 5),
        ("b\n2.5\ninf\n", r"infinite at line 3.*--missing", {"missing": ["inf"]}, 2.5),
        ("b\nЃ\n".encode("cp1251"), r"Line 2.*--encoding", {"encoding": "cp1251"}, "Ѓ"),
        (
            "a,b\n1,01/02/2024\n",
            r"'01/02/2024' at line 2.*--date-format",
            {"date_format": "%d/%m/%Y"},
            DAYS[1],
        ),
    ],
)
def test_an_ambiguity_names_the_flag_that_settles_it(content, message, flags, first):
    with pytest.raises(TableError, match=message):
        read(content)
    assert read(content, **flags)["b"][0] == first


def test_another_column_settles_an_ambiguous_one():
    assert read("a;b\n1.234;0,5\n")["a"] == [1234]
    assert read("a,b\n01/02/2024,31/01/2024\n")["a"] == [DAYS[1]]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "empty"),
        ("a,b\n", "no rows"),
        (bytes(range(256)) * 4, "binary"),
        ("a,b,c\n1,2,3\n4,5\n6,7,8\n", "3 columns, but line 3 has 2"),
        ("a,b\n1,2\n\n3,4,5\n6,7\n", "2 columns, but line 4 has 3"),
        ('a,b\n1,x\n2,"y\n3,z\n', "quote opened at line 3"),
        ('a,b\n1,x\n2,"y\n3,"z"\n', "quote opened at line 3"),
        ("a,a\n1,2\n", "More than one column is named 'a'"),
        (gzip.compress(CLEAN.encode(), mtime=0)[:-12], "gzip"),
        (b"PAR1 and no more", "Parquet"),
        (b"PK\x03\x04 and no more", "workbook"),
        ('{"a": 1}\n[2]\n', "Line 2 is not one JSON object"),
        ("a,b\n1," + "x" * (options.MAX_CELL + 1), "line 2.*limit"),
        ("1," * options.MAX_COLUMNS + "1", "limit"),
    ],
    ids=lambda value: repr(value[:12]),
)
def test_a_bad_file_is_refused_with_its_cause(content, message):
    with pytest.raises(TableError, match=message):
        read(content)


def test_labels_and_codes_keep_their_spelling():
    content = "y,n,zip\nNA,007,02134\nnan,1.0,10001\n EU,,99501\n"
    with open_table(as_file(content)) as table:
        reading = table.learn("first")
        rows = table.read(reading, exact=["y", "n"])
    assert rows.exact.rows() == [("NA", "007"), ("nan", "1.0"), ("EU", None)]
    assert rows.lines.tolist() == [2, 3, 4]
    assert rows.values["zip"].to_list() == ["02134", "10001", "99501"]
    frame = pd.read_csv(as_file(content), keep_default_na=False)
    assert read_frame(frame, reading).equals(rows.values)


def test_a_later_table_is_matched_by_name_or_by_width():
    reading = learn("a;y;b\n1,5;p;31/01/2024\n-9;q;25/12/2023\n", "y", missing=["-9"])
    reading = replace(reading, columns=reading.columns[::2])  # without the target
    expected = {"a": [1.234, None], "b": [DAYS[1], DAYS[1]]}
    for later in (
        " B ,extra,A\n01/02/2024,x,1.234\n01/02/2024,x,-9.0\n",
        "1,234;p;01/02/2024\n-9;q;01/02/2024\n",
        "1.234,2024-02-01\n?,2024-02-01\n",
    ):
        assert read(later, like=reading) == expected
    frame = pd.DataFrame({"b": [DAYS[1]] * 2, "a": [1.234, -9]})
    assert read_frame(frame, reading).to_dict(as_series=False) == expected
    with pytest.raises(TableError, match=r"4 columns.*3 as in training, or 2"):
        read("1,2,3,4\n", like=reading)
    with pytest.raises(TableError, match="no column 'b'"):
        read("a,c\n1,2\n", like=reading)
    with pytest.raises(TableError, match="'ten' at line 3"):
        read("a,b\n1,2024-01-01\nten,2024-01-01\n", like=reading)


@pytest.mark.usefixtures("small_blocks")
def test_a_type_may_change_far_down_the_file():
    start = "a;b\n" + "".join(f"{k};{k}\n" for k in range(2000))
    assert read(start + "0.5;NA\n") == {"a": [*range(2000), 0.5], "b": [*range(2000), None]}
    assert read(start + "1;0,5\n")["b"][-1] == 0.5
    assert read(start + "1;0,5\n", like=learn("a,b\n1,2\n"))["b"][-1] == 0.5
    with pytest.raises(TableError, match=r"'b'.*'many' at line 2,002.*--missing"):
        read(start + "1;many\n")
    with pytest.raises(TableError, match=r"'x' at line 2,002.*--categorical 'b'"):
        read(start + "1;x\n" * 900)
    assert read("a,b\n" + "1,\n" * 2000 + "1,2.5\n")["b"][-1] == 2.5
    assert read("a,b\n" + "1,01/02/2024\n" * 900 + "1,13/02/2024\n")["b"][0] == DAYS[1]


@pytest.mark.usefixtures("small_blocks")
@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_a_sorted_folder_is_read_in_chunks_and_sampled_evenly(tmp_path, suffix):
    for k, label in enumerate("pq"):
        part = pl.DataFrame({"x": np.arange(2000) + 2000 * k, "z": 0.5})
        (folder := tmp_path / f"y={label}").mkdir()
        getattr(part.select(part.columns[:: 1 - 2 * k]), f"write_{suffix}")(folder / f"0.{suffix}")
    with open_table(tmp_path) as table:
        reading = table.learn("y")
        chunks = list(table.chunks(reading))
        sample = table.sample(reading, 400, exact=["y"])
    assert max(len(chunk.lines) for chunk in chunks) < 500
    assert pl.concat([chunk.values for chunk in chunks])["x"].to_list() == list(range(4000))
    assert sample.values["x"].n_unique() == 400
    assert (sample.exact["y"] == "q").equals(sample.values["x"] >= 2000)
    assert abs((sample.exact["y"] == "q").sum() - 200) < 40  # four standard errors


def test_standard_input_is_read(monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(SPELLINGS["gzip"])))
    with open_table("-") as table:
        assert table.read(table.learn()).values.to_dict(as_series=False) == EXPECTED


def test_a_decimal_comma_leaves_true_numbers_alone(tmp_path):
    book = openpyxl.Workbook()
    for cell in ["x", 1.234, "1.234", "2,5"]:
        book.active.append([cell])
    book.save(path := tmp_path / "book.xlsx")
    assert read(path, decimal=",") == {"x": [1.234, 1234, 2.5]}
    assert read('{"x": 1.234}\n{"x": "2,5"}\n', decimal=",") == {"x": [1.234, 2.5]}


def test_a_workbook_reads_as_the_clean_file(tmp_path, monkeypatch):
    book = openpyxl.Workbook()
    for row in [[], ["Sales"], list(EXPECTED), *zip(*EXPECTED.values(), strict=True)]:
        book.active.append(row)
    book.active["H30"].number_format = "0.00"
    other = book.create_sheet("Fine")
    for row in [["x", "t"], [1.25e-13, dt.time(18, 30)], [1 / 3, dt.time(6)]]:
        other.append(row)
    book.save(path := tmp_path / "book.xlsx")
    assert read(path) == EXPECTED
    assert read(path, sheet="fine") == {"x": [1.25e-13, 1 / 3], "t": [dt.time(18, 30), dt.time(6)]}
    with open_table(path) as table:
        assert table.read(table.learn()).lines.tolist() == [4, 5, 6]
        assert "'Fine'" in table.notes[0].text
    monkeypatch.setattr(workbooks, "MAX_WORKBOOK", 1000)
    with pytest.raises(TableError, match="limits"):
        read(path)


def test_a_number_can_be_marked_as_missing(rng):
    values = rng.normal(20, 5, 300).round(1)
    values[::10] = -200
    content = pl.DataFrame({"t": values}).write_csv()
    assert read(content, missing=["-200"])["t"].count(None) == 30


def test_a_sparse_first_row_is_data_and_not_a_title():
    assert read("x,,,\n" + "y,1,2,3\n" * 5)["column_1"] == ["x", *"yyyyy"]


def test_names_that_are_numbers_comments_and_versions_are_not_misread():
    assert read("0,1,2,y\n.5,.1,.2,a\n.1,.2,.3,b\n")["1"] == [0.1, 0.2]
    assert read("# by Ann, Bo, Cy\n# draft\na b\n1 2\n4 5\n") == {"a": [1, 4], "b": [2, 5]}
    assert read("v,n\n1.2.10,1\n1.3.11,2\n")["v"] == ["1.2.10", "1.3.11"]


def test_points_beside_decimal_commas_are_not_taken_on_trust():
    with pytest.raises(TableError, match=r"'12\.000' at line 1.*--decimal"):
        read('{"a": "12.000", "b": "0,5"}\n')


@pytest.mark.parametrize("place", ["XFD1048576", "ZZZZZZZZ9", "C99999999999"])
def test_a_stray_cell_far_out_is_refused_whatever_size_the_sheet_declares(tmp_path, place):
    book = openpyxl.Workbook()
    for row in [["x", "y"], [1, 2], [3, 4, 5]]:
        book.active.append(row)
    book.save(clean := io.BytesIO())
    with zipfile.ZipFile(clean) as source, zipfile.ZipFile(tmp_path / "far.xlsx", "w") as copy:
        for name in source.namelist():
            copy.writestr(name, source.read(name).replace(b'r="C3"', f'r="{place}"'.encode()))
    with pytest.raises(TableError, match="stray cell"):
        read(tmp_path / "far.xlsx")


def test_a_far_cell_that_is_only_formatted_is_ignored(tmp_path):
    book = openpyxl.Workbook()
    for row in [["x"], [1], [2]]:
        book.active.append(row)
    book.active["XFD100000"].number_format = "0.00"
    book.save(path := tmp_path / "book.xlsx")
    assert read(path) == {"x": [1, 2]}


def test_half_a_surrogate_pair_in_a_json_key_is_replaced():
    assert read('{"a\\ud800": 1}\n{"a\\ud800": 2}\n') == {"a?": [1, 2]}


def test_a_date_beyond_pythons_range_is_read(tmp_path):
    pl.DataFrame({"d": pl.Series([0, 2**63 - 1]).cast(pl.Datetime)}).write_parquet(tmp_path / "t")
    with open_table(tmp_path / "t") as table:
        assert table.read(table.learn()).values["d"].to_physical().to_list() == [0, 2**63 - 1]


def test_serial_dates_and_stray_full_stops_are_pointed_out():
    assert "serial dates" in warnings_of("sale_date,n\n45292,1\n45300,2\n")
    assert not warnings_of("salary,mandate\n45292,45292\n45300,45300\n")
    assert "'male' and 'male.'" in warnings_of("sex,n\nmale,1\nMale.,2\nfemale,3\n")
    assert not warnings_of("firm,n\nAcme Inc.,1\nBolt,2\n")


@pytest.mark.parametrize("content", [b"x\n1\n2", b"x\r1\r2\r", b"x\r\n1\r\n2\r\n\x1a"])
def test_the_last_line_comes_in_the_same_chunk_however_it_ends(content):
    with open_table(io.BytesIO(content)) as table:
        assert [chunk.lines.tolist() for chunk in table.chunks(table.learn())] == [[2, 3]]


def test_dashes_below_the_header_are_a_row_of_units():
    content = "name,x,y\n,-,-\nAnn,1,2\nBo,3,4\n"
    assert read(content)["x"] == [1, 3]
    assert "units" in warnings_of(content)


@pytest.mark.parametrize(
    ("content", "first"),
    [
        ("1,5;2,5\n3,5;4,5\n", [1.5, 3.5]),
        ("1,5 2,5\n3,5 4,5\n", [1.5, 3.5]),
        ("town\nNew York\nAyr\n", ["New York", "Ayr"]),
    ],
)
def test_separators_that_general_sniffers_mistake(content, first):
    assert next(iter(read(content).values())) == first


@pytest.mark.parametrize(
    "encoding",
    ["utf-8", "utf-8-sig", "cp1252"]
    + [f"utf-{bits}{order}" for bits in (16, 32) for order in ("", "-le", "-be")],
)
@pytest.mark.parametrize("word", ["é", "5€ — ½", "São Paulo"])
@pytest.mark.parametrize("n_plain", [0, 30_000])
def test_each_encoding_is_found_however_late_it_shows(encoding, word, n_plain):
    content = "a,b\n" + "x,0.575\n" * n_plain + f"{word},1\n"
    assert read(content.encode(encoding))["a"] == [*"x" * n_plain, word]
    assert ("Windows-1252" in warnings_of(content.encode(encoding))) == (encoding == "cp1252")


def test_a_broken_byte_far_into_utf8_is_named_by_its_line():
    with pytest.raises(TableError, match=r"Line 40,002 is .*not valid utf-8"):
        read(b"a,b\n" + "Köln,1\n".encode() * 40_000 + b"K\xf6ln,2\n")


def test_numbers_in_json_lines_keep_their_spelling_as_labels():
    with open_table(as_file('{"y": 1.0}\n{"y": 1.50}\n{"y": 2}\n')) as table:
        assert table.read(table.learn(), ["y"]).exact["y"].to_list() == ["1.0", "1.50", "2"]


@pytest.mark.parametrize(
    ("encoding", "words"),
    [
        ("cp1251", ["Москва", "Казань"]),
        ("gbk", ["北京", "上海"]),
        ("cp949", ["서울", "부산"]),
        ("cp1252", ["Größe", "café", "é", "5°C", "½"]),
    ],
)
def test_other_encodings_are_read(encoding, words):
    content = "x,word\n" + "".join(f"{k}.5,{words[k % len(words)]}\n" for k in range(100))
    assert read(content.encode(encoding))["word"][: len(words)] == words


def test_an_encoding_that_cannot_be_told_is_asked_for():
    content = ("x,sex\n" + "1.25,男\n2.125,女\n" * 50).encode("gbk")
    with pytest.raises(TableError, match="--encoding"):
        read(content)
    assert read(content, encoding="gbk")["sex"][:2] == ["男", "女"]


def test_a_row_of_totals_has_to_add_up():
    start = "firm,sales\n" + "".join(f"f{k},{k}\n" for k in range(20))
    assert len(read(start + "Total,190\n")["firm"]) == 20
    assert read(start + "Total,12\n")["firm"][-1] == "Total"
    with pytest.raises(TableError, match=r"Line 22 .*no column adds up"):
        read(start + "Total,250\n")


def test_notes_of_two_cells_above_the_header_are_skipped():
    table = "day,rate\n" + "".join(f"2024-01-{k:02},{k}.5\n" for k in range(1, 29))
    assert read("Series:,Prime rate\nUnit:,Percent\nMultiplier:,1\n" + table) == read(table)
