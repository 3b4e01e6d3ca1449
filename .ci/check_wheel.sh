#!/usr/bin/env bash
# Installs the wheel in a new environment outside the checkout, and trains, tests, packs and predicts with it.
set -euo pipefail
checkout=$(cd "$(dirname "$0")/.." && pwd)
temp_directory=$(mktemp -d)
trap 'rm -rf "$temp_directory"' EXIT
cd "$temp_directory"
export MMSOD_CACHE=$temp_directory/cache HF_HUB_OFFLINE=1

"${PYTHON:-python3}" -m venv env
rm -rf "$checkout/build"
env/bin/pip wheel --quiet --no-deps "$checkout"
[ "$(stat -c %s mmsod-*.whl)" -lt 90000000 ]
env/bin/pip install --quiet --no-compile --only-binary :all: mmsod-*.whl
env/bin/python -c 'import cv2' || env/bin/pip install --quiet --force-reinstall --no-deps opencv-python-headless
unset PYTHONDONTWRITEBYTECODE

env/bin/python -c "
from pathlib import Path
from mmsod.data.synthetic import write_shapes
write_shapes(Path('images'), Path('masks'), 4)"
options=(--images images --masks masks --work-dir run --cfg-options 'resize.scale=(64,64)')
env/bin/mmsod train cpd_vgg16_duts "${options[@]}" model.pretrained=None batch_size=2 train_cfg.max_iters=2
env/bin/mmsod test cpd_vgg16_duts run/iter_2.pth "${options[@]}" | grep 'custom (4 images)'
env/bin/mmsod pack run/iter_2.pth model.safetensors
env/bin/mmsod predict images/0000.jpg --model model.safetensors --output cutout -o cutout.png
env/bin/python -c "from PIL import Image; assert Image.open('cutout.png').mode == 'RGBA'"
echo "The wheel trains, tests and predicts on $(env/bin/python -V)"
