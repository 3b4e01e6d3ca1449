#!/usr/bin/env bash
set -euo pipefail
: "${4:?usage: slurm_test.sh PARTITION JOB_NAME CONFIG CHECKPOINT [options of test.py]}"
source "$(dirname "${BASH_SOURCE[0]}")/launchers.sh"
with_srun "$1" "$2" test.py "${@:3}"
