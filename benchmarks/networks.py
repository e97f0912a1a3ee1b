"""The torch modules that both sides run."""

from torch import Tensor, nn


def mlp(inputs: int, outputs: int) -> nn.Module:
    """Return an MLP of 64 hidden units."""
    return nn.Sequential(nn.Linear(inputs, 64), nn.ReLU(), nn.Linear(64, outputs))


class Residual(nn.Module):
    """No plain MLP: a normalised hidden layer, with a linear path round it."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.body = nn.Sequential(nn.Linear(inputs, 64), nn.LayerNorm(64), nn.Tanh())
        self.head, self.skip = nn.Linear(64, outputs), nn.Linear(inputs, outputs)

    def forward(self, observations: Tensor) -> Tensor:
        """Return the outputs."""
        return self.head(self.body(observations)) + self.skip(observations)


class Such(nn.Sequential):
    """The network of Such et al. in plain torch, for one or more pictures of 4 x 84 x 84."""

    def __init__(self, actions: int) -> None:
        super().__init__(
            *(nn.Conv2d(4, 32, 8, 4, padding=2), nn.ReLU()),
            *(nn.Conv2d(32, 64, 4, 2, padding=2), nn.ReLU()),
            *(nn.Conv2d(64, 64, 3, 1, padding=1), nn.ReLU()),
            *(nn.Flatten(-3), nn.Linear(7744, 512), nn.ReLU(), nn.Linear(512, actions)),
        )

    def forward(self, pictures: Tensor) -> Tensor:
        """Return the outputs."""
        return super().forward(pictures / 255)  # type: ignore[no-untyped-call]
