"""Build the benchmarks' data folder, ELMWOOD_DATA, from its public sources. See the manual."""

import argparse
import gzip
import io
import sys
from pathlib import PurePosixPath
from urllib.request import urlopen

import numpy as np
import pandas as pd
from recipes import RECIPES
from suite import data_folder

TIMEOUT = 60  # seconds of silence from a server


def download(address):
    try:
        with urlopen(address, timeout=TIMEOUT) as response:
            return response.read()
    except OSError as error:
        raise OSError(f"could not reach {address}: {error}") from error


def encode(result, separator):
    """Return the content of a file, and its rows and columns."""
    if isinstance(result, pd.DataFrame):
        return result.to_csv(index=False, lineterminator="\n").encode(), result.shape
    if isinstance(result, dict):
        if len(result["X"]) != len(result["y"]):
            raise ValueError(f"{len(result['X']):,} rows have {len(result['y']):,} labels")
        np.savez_compressed(buffer := io.BytesIO(), **result)
        return buffer.getvalue(), result["X"].shape
    return result, separator and pd.read_csv(io.BytesIO(result), sep=separator, header=None).shape


def build(path, recipe):
    """Write a file whole, or raise and leave nothing."""
    content, shape = encode(recipe.convert(*map(download, recipe.addresses)), recipe.separator)
    if shape != recipe.shape:
        raise ValueError(f"the source has changed: its shape is {shape}, not {recipe.shape}")
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f"{path.name}.part")
    try:
        partial.write_bytes(gzip.compress(content, mtime=0) if path.suffix == ".gz" else content)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def names_of(file):
    path = PurePosixPath(file)
    return {file, path.parent.name, path.name, path.name.partition(".")[0]}


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="files or folders, such as mnist or series")
    wanted = set(parser.parse_args(arguments).names)
    if unknown := wanted.difference(*map(names_of, RECIPES)):
        parser.error(f"no recipe for {', '.join(sorted(unknown))}. Files: {', '.join(RECIPES)}")
    folder, failures = data_folder(), []
    for file, recipe in RECIPES.items():
        if wanted and not wanted & names_of(file):
            continue
        print(f"{file}: ", end="", flush=True)
        if (folder / file).exists():
            print("already there")
            continue
        try:
            build(folder / file, recipe)
            print("built")
        except Exception as error:  # a changed source can upset a reader in any way
            print("failed")
            sources = [f"from {each}" for each in recipe.addresses if each not in str(error)]
            failures.append("\n    ".join([f"{file}: {type(error).__name__}: {error}", *sources]))
    if failures:
        print(f"\nNot built ({len(failures)}):", *failures, sep="\n  ", file=sys.stderr)
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
