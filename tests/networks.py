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


class OwnScorer(torch.nn.Module):
    def __init__(self, shapes):
        super().__init__()
        self.layer = torch.nn.Linear(shapes["bids"][1] + shapes["side"][0], 1)

    def forward(self, obs):
        side = obs["side"][:, None].expand(-1, obs["bids"].shape[1], -1)
        scores = self.layer(torch.cat([obs["bids"] * side, side], 2))[..., 0]
        return obs["bids.present"].float().sum(1, keepdim=True), scores
