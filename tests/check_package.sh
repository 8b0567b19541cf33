#!/usr/bin/env bash
# Build the source distribution, and use it outside the checkout, with a compiler and without.
set -euo pipefail
cd "$(dirname "$0")/.."
folder=$(mktemp -d)
trap 'rm -rf "$folder"' EXIT
"${PYTHON:-python3}" -m venv "$folder/env"
PATH="$folder/env/bin:$PATH"
pip install --quiet build
python -m build --outdir "$folder" . > "$folder/log" || { cat "$folder/log"; exit 1; }
cd "$folder"

pip install --quiet ./*.whl
ELMWOOD_BACKEND=native elmwood --version | grep "native backend"
ELMWOOD_BACKEND=native elmwood demo > /dev/null
test -f env/lib/*/site-packages/elmwood/py.typed

pip uninstall --quiet --yes elmwood
CC=no-such-compiler pip install --quiet --no-cache-dir ./*.tar.gz
ELMWOOD_BACKEND=auto elmwood --version | grep "NumPy backend"
ELMWOOD_BACKEND=auto elmwood demo > /dev/null
