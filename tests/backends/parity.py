import numpy as np

from rlrun.core.state import split


def assert_same_state(reference, compiled):
    """Weights, targets and Adam's moments, within float32 rounding."""
    expected, found = (
        split({"weights": each.weights(), **each.state_dict()})[1] for each in (reference, compiled)
    )
    assert expected.keys() == found.keys()
    squares = {name.rpartition("/")[2]: v for name, v in expected.items() if "/square/" in name}
    for name, value in expected.items():
        if "optimizer/" in name:
            scale = np.abs(value).max()
            np.testing.assert_allclose(found[name], value, 1e-3, 1e-7 + 1e-4 * scale, err_msg=name)
        else:
            # Adam divides by the gradient's size, so a gradient that is only rounding error
            # moves its weight by an arbitrary amount.
            firm = squares[name.rpartition("/")[2]] > 1e-12
            np.testing.assert_allclose(found[name][firm], value[firm], 1e-4, 2e-5, err_msg=name)
