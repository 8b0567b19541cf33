"""Tables written by the csv module must come back, and damage must never crash the reader."""

import csv
import io
from unittest.mock import patch

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from elmwood._io.tables import streams
from elmwood._io.tables.reader import open_table
from elmwood._tabular.names import TableError

quickly = settings(max_examples=80, derandomize=True, database=None, deadline=None)

words = st.text('xyé感 ,;"\n\t|', max_size=6).map(lambda text: f"w{text}w")
numbers = st.none() | st.floats(allow_nan=False, allow_infinity=False)


@pytest.mark.slow
@quickly
@given(
    rows=st.lists(st.tuples(words, numbers, st.integers(-999, 999)), max_size=12),
    sep=st.sampled_from(",;\t|"),
    decimal=st.sampled_from(".,"),
    ending=st.sampled_from(["\n", "\r\n"]),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
    block=st.sampled_from([17, 64, 10_000]),
)
def test_what_is_written_is_read(rows, sep, decimal, ending, quoting, encoding, block):
    rows = [*rows, ("w", 0.5, 1), ("w", 2.25, 2)]
    text = io.StringIO()
    writer = csv.writer(text, delimiter=sep, lineterminator=ending, quoting=quoting)
    writer.writerow(["word", "x", "n"])
    writer.writerows((w, "" if x is None else repr(x).replace(".", decimal), n) for w, x, n in rows)
    file = io.BytesIO(text.getvalue().encode(encoding))
    with patch.multiple(streams, FIRST_BLOCK=block, BLOCK=block), open_table(file) as table:
        assert table.read(table.learn()).values.rows() == rows


@pytest.mark.slow
@settings(quickly, max_examples=200)
@given(
    st.lists(
        st.tuples(
            st.integers(0, 70),
            st.integers(0, 30),
            st.sampled_from(
                [*(bytes([c]) for c in b'",;\n\r\t \0\xff-.#'), b"", b"1e999", b"\n\n"]
            ),
        ),
        max_size=5,
    )
)
def test_a_damaged_file_is_read_or_refused_in_one_line(edits):
    content = b'a,b,c\n1.5,"x, y",2024-01-31\n2,z,2024-02-01\n,w,2023-12-25 10:00\n'
    for start, length, new in edits:
        content = content[:start] + new + content[start + length :]
    try:
        with open_table(io.BytesIO(content)) as table:
            rows = table.read(table.learn())
    except TableError as error:
        assert "\n" not in str(error)  # noqa: PT017
    else:
        assert 0 < rows.values.height == len(set(rows.lines))
