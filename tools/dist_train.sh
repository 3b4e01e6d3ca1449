#!/usr/bin/env bash
# Train on N GPUs, or on N CPU processes where there is no GPU.
set -euo pipefail
: "${2:?usage: dist_train.sh CONFIG N [options of train.py]}"
source "$(dirname "${BASH_SOURCE[0]}")/launchers.sh"
with_torchrun "$2" train.py "$1" "${@:3}"
