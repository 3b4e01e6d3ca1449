"""Turning checkpoints into what users ship: conversion, folding, export and quantization."""

import mmsod.plugin  # noqa: F401
