"""Reads weights that torch has saved."""

import io
import pickle

import numpy as np
import torch


def read_torch_weights(content: bytes) -> dict[str, np.ndarray]:
    """The arrays of a saved state dict. Raises ValueError if it holds anything else."""
    try:
        state = torch.load(io.BytesIO(content), map_location="cpu", weights_only=True)
        return {name: tensor.float().numpy() for name, tensor in state.items()}
    except (pickle.UnpicklingError, RuntimeError, EOFError, AttributeError):
        raise ValueError("its weights are damaged, or hold more than tensors") from None
