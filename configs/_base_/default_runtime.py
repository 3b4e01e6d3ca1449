custom_imports = dict(imports=["mmsod.plugin"])
default_scope = "mmseg"
runner_type = "SODRunner"

# `tuning = None`, or --fp32, is plain float32.
tuning = dict(
    precision="auto",
    channels_last=True,
    fused_optimizer=True,
    winograd=True,
    cuda_graphs=True,
    compile="auto",
)
env_cfg = dict(
    cudnn_benchmark=True,
    mp_cfg=dict(mp_start_method="fork", opencv_num_threads=0),
    dist_cfg=dict(backend="nccl"),
)

default_hooks = dict(
    logger=dict(type="LoggerHook", interval=20, log_metric_by_epoch=False),
    checkpoint=dict(type="SafeCheckpointHook", interval=2000),
    visualization=dict(type="PictureHook"),
)
visualizer = dict(type="SegLocalVisualizer", vis_backends=[dict(type="LocalVisBackend")], name="visualizer")
log_processor = dict(by_epoch=False, window_size=20)
load_from = None
resume = False
