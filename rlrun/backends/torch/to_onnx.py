"""The user's network as ONNX, through torch's exporter."""

import logging
import warnings
from typing import Any

import torch
from torch import Tensor, nn

from rlrun.backends.torch.networks import Encoder
from rlrun.errors import RunError
from rlrun.spaces.observations import Observations


class _Positional(nn.Module):
    def __init__(self, encoder: Encoder, names: list[str]) -> None:
        super().__init__()
        self.encoder, self._names = encoder, names

    def forward(self, parts: tuple[Tensor, ...]) -> Tensor:
        return self.encoder(dict(zip(self._names, parts, strict=True)))


def export_encoder(encoder: Encoder, observations: Observations, opset: int) -> Any:
    """Its inputs are float32, and named as in `observations.shapes`."""
    names, batch = list(observations.shapes), torch.export.Dim("batch")
    example = tuple(torch.zeros(2, *shape) for shape in observations.shapes.values())
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"):
            program = torch.onnx.export(
                _Positional(encoder, names).eval(),
                (example,),
                input_names=names,
                dynamic_shapes=(tuple({0: batch} for _ in names),),
                opset_version=opset,
                dynamo=True,
                verbose=False,
            )
    except torch.onnx.OnnxExporterError as error:
        cause = str(error.__cause__ or error).strip().splitlines()[0]
        raise RunError(f"torch cannot export algo.network: {cause}") from None
    assert program
    return program.model_proto
