"""Package discovery. The top-level configs/ directory ships inside the wheel as mmsod/configs/."""

from setuptools import find_namespace_packages, find_packages, setup

config_directories = find_namespace_packages("configs", exclude=["*__pycache__*"])

setup(
    packages=[
        *find_packages(include=["mmsod*"]),
        "mmsod.configs",
        *(f"mmsod.configs.{directory}" for directory in config_directories),
    ],
    package_data={
        "mmsod": ["weights/*", "py.typed", "sample.jpg", "serve/page/*"],
        "mmsod.configs.bundled": ["*.txt"],
    },
    package_dir={"mmsod": "mmsod", "mmsod.configs": "configs"},
)
