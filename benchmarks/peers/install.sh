#!/usr/bin/env bash
# Create the environment in which the benchmarks run RecBole, PyKEEN, RecTools, implicit and SANSA.
# SANSA builds against SuiteSparse: libsuitesparse-dev on Debian.
# It stands apart from ours because RecBole needs NumPy 1.
#
# Usage: benchmarks/peers/install.sh [FOLDER]
# With a folder other than the default, set KGREC_PEERS_PYTHON=FOLDER/bin/python for the benchmarks.
set -euo pipefail

target="${1:-$(dirname "$0")/../work/peers}"

"${PYTHON:-python3}" -m venv "$target"
# torch goes first, so that the peers run on the same version as we do.
"$target/bin/python" -m pip install --quiet torch==2.13.0
"$target/bin/python" -m pip install --quiet \
  recbole==1.2.1 pykeen==1.11.1 torch==2.13.0 "setuptools<81" numpy==1.26.4 "pandas<3" "scipy<1.13"
# RecTools asks for a newer SciPy than RecBole can use, but runs on this one too.
"$target/bin/python" -m pip install --quiet \
  pytorch-lightning==2.5.2 implicit==0.7.3 "attrs<24" pydantic typeguard torch==2.13.0 numpy==1.26.4 "scipy<1.13"
"$target/bin/python" -m pip install --quiet --no-deps rectools==0.19.0
"$target/bin/python" -m pip install --quiet sansa==1.1.0 numpy==1.26.4 "scipy<1.13"
