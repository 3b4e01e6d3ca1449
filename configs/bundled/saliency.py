# The bundled `saliency` model: a last stage in which three images in four are blurred or downscaled.
_base_ = "./saliency-full-size.py"

train_pipeline = [
    dict(type="LoadPhoto"),
    dict(type="LoadMask"),
    dict(type="SubjectCrop", prob=0.1),
    dict(type="PlainBackground", prob=0.08),
    dict(type="RandomZoom", prob=0.5, zoom=(1.0, 1.2)),
    # Without noise and compression, which would restore some high frequencies.
    dict(
        type="RandomDegradation",
        prob=0.85,
        probabilities=dict(defocus=0.75, low_resolution=0.55, noise=0, compression=0.1),
    ),
    dict(type="ResizePair", soft_mask=True),
    dict(type="FlipPair"),
    dict(type="PackPair"),
]
train_cfg = dict(max_iters=200)
randomness = dict(seed=2)
