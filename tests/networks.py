"""A network as a user would write it."""

import torch

DROPOUT = f"algo.network._target_={__file__}:Dropping"


class Dropping(torch.nn.Module):
    def __init__(self, shapes):
        super().__init__()
        linear = torch.nn.Linear(shapes["vector"][0], 8)
        self.layers = torch.nn.Sequential(linear, torch.nn.LayerNorm(8), torch.nn.Dropout(0.5))

    def forward(self, obs):
        return self.layers(obs["vector"])
