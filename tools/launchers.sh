# What the launch scripts share. docs/training.md lists the variables.
tools=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
python=${PYTHON:-python}

# with_torchrun PROCESSES SCRIPT [ARGUMENT...]
with_torchrun() {
  exec "$python" -m torch.distributed.run \
    --nproc-per-node "$1" --nnodes "${NNODES:-1}" --node-rank "${NODE_RANK:-0}" \
    --master-addr "${MASTER_ADDR:-127.0.0.1}" --master-port "${PORT:-29500}" \
    "$tools/$2" --launcher pytorch "${@:3}"
}

# with_srun PARTITION JOB_NAME SCRIPT [ARGUMENT...]
with_srun() {
  local gpus=${GPUS:-4} extra
  local per_node=${GPUS_PER_NODE:-$((gpus < 4 ? gpus : 4))}
  read -ra extra <<<"${SRUN_ARGS:-}"
  [ -z "${PORT:-}" ] || export MASTER_PORT=$PORT
  # SIGTERM or a second Ctrl-C makes srun kill its tasks at once, but it passes SIGUSR1 on. So it gets a
  # process group of its own, and that signal instead. Slurm sends one too, before the time limit.
  set -m
  srun --signal=USR1@120 --partition "$1" --job-name "$2" --kill-on-bad-exit=1 \
    --ntasks "$gpus" --ntasks-per-node "$per_node" --gres "gpu:$per_node" \
    --cpus-per-task "${CPUS_PER_TASK:-5}" ${extra[@]+"${extra[@]}"} \
    "$python" -u "$tools/$3" --launcher slurm "${@:4}" </dev/null &
  local job=$! status=0
  trap 'kill -USR1 "$job" 2>/dev/null || true' TERM INT
  while kill -0 "$job" 2>/dev/null; do
    wait "$job" || true # a signal ends the wait early
  done
  wait "$job" || status=$?
  return "$status"
}
