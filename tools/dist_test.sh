#!/usr/bin/env bash
# Test on N GPUs, or on N CPU processes where there is no GPU.
set -euo pipefail
: "${3:?usage: dist_test.sh CONFIG CHECKPOINT N [options of test.py]}"
source "$(dirname "${BASH_SOURCE[0]}")/launchers.sh"
with_torchrun "$3" test.py "$1" "$2" "${@:4}"
