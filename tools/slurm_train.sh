#!/usr/bin/env bash
set -euo pipefail
: "${3:?usage: slurm_train.sh PARTITION JOB_NAME CONFIG [options of train.py]}"
source "$(dirname "${BASH_SOURCE[0]}")/launchers.sh"
with_srun "$1" "$2" train.py "${@:3}"
