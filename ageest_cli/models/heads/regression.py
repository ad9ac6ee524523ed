"""One output through ReLU, trained on the squared error."""

from torch import Tensor, nn

from ageest_cli.models.heads.head import Head, LossSettings, distance_to_label

# The net gives no spread, so every face gets this one, in years, until calibration rescales it.
_SPREAD = 4.0


class RegressionHead(Head):
    def __init__(self, width: int) -> None:
        super().__init__(width, 1)

    def start_at(self, mean_age: float) -> None:
        nn.init.constant_(self.output.bias, mean_age)  # from zero, the ReLU can die

    def loss(self, outputs: Tensor, low: Tensor, high: Tensor, settings: LossSettings) -> Tensor:
        return distance_to_label(self.age(outputs), low, high).square()

    def distribution(self, outputs: Tensor) -> Tensor:
        return (-(self.years - outputs.relu()).abs() / _SPREAD).softmax(1)

    def age(self, outputs: Tensor) -> Tensor:
        return outputs[:, 0].relu()
