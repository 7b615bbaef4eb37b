#!/usr/bin/env bash
# Every CUDA test and benchmark, and the demo. Run it where the package is installed with a CUDA build of torch.
set -euo pipefail
cd "$(dirname "$0")/.."
export PYTHONUNBUFFERED=1

python -m benchmarks.speed.gpu # first and alone, as it is timed
printf '%s\n' uia_mtmu aaa_cacunet | xargs -P 2 -n 1 python -m custom_components.cli demo runs/demo_gpu --bundle &
python -m pytest -q -n 2 tests/test_cuda.py
wait $!
echo "Done in $SECONDS s."
