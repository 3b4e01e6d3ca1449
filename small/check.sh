#!/usr/bin/env bash
# Builds the small install in a new environment, outside the checkout, and uses it.
set -euo pipefail
checkout=$(cd "$(dirname "$0")/.." && pwd)
scratch=$(mktemp -d)
trap 'kill $(jobs -p) 2>/dev/null || true; rm -rf "$scratch"' EXIT
cd "$scratch"
export MMSOD_CACHE=$scratch/cache TIMEFORMAT='%R s'

rm -rf "$checkout/small/build"
"${PYTHON:-python3}" -m venv env
env/bin/pip install --quiet --only-binary :all: "$checkout/small"
megabytes=$(du -sm env | cut -f1)
echo "The small install takes $megabytes MB"
[ "$megabytes" -lt 800 ]
if env/bin/pip list 2>/dev/null | grep -E '^(torch|mmcv|mmengine|mmseg)'; then exit 1; fi

image=$checkout/mmsod/sample.jpg
for _ in first second; do
  time env/bin/mmsod predict - --output cutout -o - <"$image" >cutout.png
done
env/bin/python -c "
from PIL import Image
alpha = Image.open('cutout.png').getchannel('A')
assert (alpha.getpixel((260, 220)), alpha.getpixel((480, 60))) == (255, 0)"

refusal=$(env/bin/mmsod train finetune_saliency --cfg-options holdout=0.5 2>&1) && exit 1
grep 'the full install' <<<"$refusal"

port=$(env/bin/python -c "import socket; print(socket.create_server(('127.0.0.1', 0)).getsockname()[1])")
env/bin/mmsod serve --port "$port" 2>/dev/null &
curl --silent --fail --noproxy '*' --retry 60 --retry-delay 1 --retry-connrefused \
  --data-binary "@$image" "http://127.0.0.1:$port/predict" --output served.png
env/bin/python -c "from PIL import Image; assert Image.open('served.png').mode == 'RGBA'"
for file in "" main.js style.css; do
  curl --silent --fail --noproxy '*' "http://127.0.0.1:$port/$file" --output /dev/null
done
echo "The small install predicts and serves"
