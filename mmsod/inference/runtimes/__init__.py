"""The engines that run a model, one a file. Each takes images and gives maps, on any thread."""
