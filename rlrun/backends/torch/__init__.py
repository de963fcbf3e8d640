"""The reference backend: any network, any device."""

from rlrun.system.process import letting_threads_sleep

with letting_threads_sleep():
    import torch  # noqa: F401
