"""Telling what a file is from its first bytes, and joining the files of a folder."""

import re
from collections.abc import Collection, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import polars as pl

from elmwood._io.tables.delimited import open_delimited
from elmwood._io.tables.records import ASIDE, open_json_lines, open_parquet
from elmwood._io.tables.streams import detect_encoding, text_blocks
from elmwood._tabular.names import TableError, locate
from elmwood._tabular.options import Note, ReadOptions
from elmwood._tabular.schema import Schema
from elmwood._tabular.source import Piece, Source

_SUFFIXES = {".csv", ".tsv", ".data", ".dat", ".parquet", ".pq", ".jsonl", ".ndjson", ".gz"}


def open_source(path: Path, options: ReadOptions, like: Schema | None, notes: list[Note]) -> Source:
    """Open a file of any supported format, or a folder of them."""
    if path.is_dir():
        return _open_folder(path, options, like, notes)
    with path.open("rb") as file:
        magic = file.read(4)
    if magic == b"PAR1":
        return open_parquet(path, like)
    if magic in (b"PK\x03\x04", b"\xd0\xcf\x11\xe0"):
        from elmwood._io.tables.workbooks import open_workbook

        return open_workbook(path, options, like, notes)
    options = replace(options, encoding=options.encoding or detect_encoding(path, notes))
    _, block = next(text_blocks(path, options.encoding), (1, b""))
    start = re.sub(rf"(?m)^{ASIDE}.*\n".encode(), b"", block[:4096])
    if b"".join(start[:200].split()).startswith((b'{"', b"[{")):
        return open_json_lines(path, options)
    return open_delimited(path, options, like, notes)


def tables_in(folder: Path) -> list[Path]:
    """Return the files that are read from a folder, relative to it."""
    files = [
        path.relative_to(folder)
        for path in sorted(folder.rglob("*"))
        if path.suffix.lower() in _SUFFIXES and path.is_file()
    ]
    return [file for file in files if not any(part[0] in "._" for part in file.parts)]


def _open_folder(
    folder: Path, options: ReadOptions, like: Schema | None, notes: list[Note]
) -> Source:
    # Polars' own scan of a folder needs every CSV file to have its columns in one order.
    if not (files := tables_in(folder)):
        raise TableError("The folder holds no CSV, Parquet or JSON Lines files.")
    notes.append(Note(f"Read {len(files):,} files from the folder."))
    members = []
    for file in files:
        try:
            members.append(open_source(folder / file, options, like, notes))
        except TableError as error:
            raise TableError(f"In {file}: {error}") from None
    first = members[0]
    names = first.names + tuple(key for key in _partitions(files[0]) if key not in first.names)

    def source_of(some: list[tuple[Path, Source]]) -> Source:
        return replace(first, names=names, pieces=partial(_pieces, some, names), split=None)

    def split() -> list[Source]:
        return [
            source_of([(file, part)]) for file, own in pairs if own.split for part in own.split()
        ]

    pairs = list(zip(files, members, strict=True))
    return replace(source_of(pairs), split=split if all(each.split for each in members) else None)


def _pieces(
    members: list[tuple[Path, Source]],
    names: tuple[str, ...],
    wanted: Collection[int],
    numeric: Collection[int],
) -> Iterator[Piece]:
    for file, member in members:
        try:
            yield from _member_pieces(file, member, names, wanted, numeric)
        except TableError as error:
            raise TableError(f"In {file}: {error}") from None


def _member_pieces(
    file: Path,
    member: Source,
    names: tuple[str, ...],
    wanted: Collection[int],
    numeric: Collection[int],
) -> Iterator[Piece]:
    fixed = {key: value for key, value in _partitions(file).items() if key not in member.names}
    if not member.has_header and len(member.names) + len(fixed) != len(names):
        raise TableError(f"It has {len(member.names):,} columns; the first has {len(names):,}.")
    stored = [k for k in wanted if names[k] not in fixed]
    places = dict(zip(stored, locate([names[k] for k in stored], member.names), strict=True))
    floats = {places[k] for k in stored if k in numeric}
    for piece in member.pieces(list(places.values()), floats):
        cells = {
            k: piece.cells[places[k]]
            if k in places
            else pl.repeat(fixed[names[k]], len(piece.lines), eager=True)
            for k in wanted
        }
        yield Piece(cells, piece.lines, f"{piece.wording} of {file}")
        floats.clear()  # the caller may have learnt more from that piece
        floats.update(places[k] for k in stored if k in numeric)


def _partitions(file: Path) -> dict[str, str]:
    """Return the columns that folders named like year=2024 stand for."""
    pairs = (part.partition("=") for part in file.parent.parts)
    return {key: value for key, mark, value in pairs if mark}
