"""Parameters, GMACs and PyTorch latency of configs, with random weights, at each one's test size."""

import argparse
from functools import partial

from common import print_header, print_row

from mmsod.config import load_config
from mmsod.deploy.loading import build_model
from mmsod.deploy.network import DeployedNetwork
from mmsod.inference.runtimes.pytorch import TorchRuntime
from mmsod.inference.timing import measure_median_seconds
from mmsod.paths import list_shipped_configs
from mmsod.scoring.papers import format_paper_cells
from mmsod.utils.allocator import reuse_freed_memory


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "configs", nargs="*", default=[name for name in list_shipped_configs() if name.endswith("_duts")]
    )
    reuse_freed_memory()
    print_header("Config", "Parameters, M", "GMACs", "ms", "Path", "Paper")
    for name in parser.parse_args().configs:
        config = load_config(name, {"model.pretrained": None})
        model = build_model(config.model)
        model.init_weights()
        network = DeployedNetwork(model, config)
        runtime = TorchRuntime(network, force_float32=False, throughput=False)
        seconds = measure_median_seconds(partial(runtime, network.spec.create_sample_batch()), 1.5)
        print_row(
            name,
            network.spec.parameters / 1e6,
            network.spec.gmacs,
            1000 * seconds,
            runtime.name,
            " | ".join(format_paper_cells(name)),
        )


if __name__ == "__main__":
    main()
