import control
import numpy as np
import pytest

from youla import InputError, Plant, steps
from youla.model.posing import pose

SPLIT = np.diag([0.5, 1.2])
CONTINUOUS = control.tf([1], [1, 1])
GOOD = {"plant": control.tf([1], [1, -0.5], dt=0.1), "disturbance": steps(1)}
SPACE = control.ss(np.diag([0.5, 0.8]), [1, 1], [1, 0], 0, dt=1)
TWO_OUTPUTS = control.ss(np.diag([0.5, 0.8]), [1, 1], np.eye(2), 0, dt=1, outputs=["a", "b"])
TRACKING = {"plant": TWO_OUTPUTS, "reference": steps(1), "tracked": "a"}

BAD = [
    ({"plant": control.ss(SPLIT, [1, 0], [1, 1], 0, dt=1)}, r"unstabilisable.*1\.2.*actuator"),
    ({"plant": control.ss(SPLIT, [1, 1], [1, 0], 0, dt=1)}, r"undetectable.*1\.2.*sensor"),
    ({"plant": CONTINUOUS}, "continuous; give the controller's sample time"),
    ({"plant": control.tf([1], [1, 0], dt=True)}, "discrete without a sample time"),
    ({"plant": Plant(0.5, 1, 1, 1, 1), "dt": 0.1}, "sample time is missing"),
    ({"dt": 0.2}, r"conflicting sample times.*0\.1.*0\.2"),
    ({"plant": CONTINUOUS, "dt": -1}, "dt must be a positive number"),
    ({"plant": CONTINUOUS, "dt": np.nan}, "dt must be finite; found NaN"),
    ({"plant": control.tf([1], [1, -1e4]), "dt": 1}, "diverges within one sample"),
    ({"plant": control.ss(np.nan, 1, 1, 0, dt=1)}, "A must be finite; found NaN"),
    ({"plant": control.tf([np.nan], [1, 0], dt=1)}, "numerator must be finite; found NaN"),
    ({"plant": control.tf([1, 0, 0], [1, 0.5], dt=1)}, "improper"),
    ({"plant": control.tf([2], [1], dt=1)}, "pure gain"),
    ({"plant": np.eye(2)}, "plant must be.*found ndarray"),
    ({"plant": control.ss(np.eye(201), np.ones(201), np.ones(201), 0, dt=1)}, "201 states"),
    ({"disturbance": None}, "a disturbance or a reference is needed"),
    ({"disturbance": steps(0)}, "disturbance is zero"),
    ({"disturbance": np.append(np.ones(30), np.nan)}, r"found NaN at index \[30\]"),
    ({"disturbance": np.ones((50, 2))}, r"\(any, 1\); found \(50, 2\)"),
    ({"disturbance": steps([1, 2])}, r"amplitude.*\(1,\); found shape \(2,\)"),
    ({"u_limits": (1, -1)}, "crossed for input 0"),
    ({"u_limits": (np.nan, 1)}, "low must be finite; found NaN"),
    ({"u_limits": ([-1, -1], [1, 1])}, r"low.*\(1,\); found shape \(2,\)"),
    ({"u_limits": 5}, r"u_limits must be \(low, high\)"),
    ({"u_limits": (1, 2)}, "exclude its resting value"),
    ({"noise": [0.1, 0.1]}, r"noise.*found shape \(2,\)"),
    ({"operating_point": (1, 0.5)}, "a transfer function has no x"),
    ({"model_error": 10}, "model_error is a fraction"),
    ({"delay_error": 0.5}, "delay_error, in samples, must be a whole number"),
    ({"du_limits": 1}, r"du_limits must be \(low, high\)"),
    ({"du_limits": (1, -1)}, "du_limits are crossed for input 0"),
    ({"du_limits": (0, 1)}, "must let it fall and rise"),
    ({"y_limits": (1, -1)}, "y_limits are crossed for output 0"),
    ({"y_limits": (1, None)}, r"y_limits \[1, inf\] of output 0 exclude its resting value 0"),
    ({"y_limits": (None, [1, 2])}, r"y_limits' high.*found shape \(2,\)"),
    ({"input_delay": 0.5}, "input_delay, in samples, must be a whole number"),
    ({"input_delay": -1}, "from 0 to 200; found -1"),
    ({"input_delay": [1, 2]}, r"input_delay.*found shape \(2,\)"),
    ({"input_delay": 200}, "it has 201 states"),
    ({"initial_state": 1}, "a transfer function has no state"),
    ({"plant": SPACE, "initial_state": [1, -1]}, "initial_state must be a number >= 0"),
    ({"plant": SPACE, "initial_state": [1, 1, 1]}, r"initial_state.*found shape \(3,\)"),
    ({"plant": SPACE, "initial_state": [0, 1], "disturbance": None}, "no sensor shows"),
    ({"tracked": 0}, "tracked needs a reference"),
    ({"reference": steps(0)}, "the reference is zero"),
    ({"reference": np.full(30, 2.0), "operating_point": {"y": 2}}, "nothing to track"),
    ({"reference": 1.0}, "the reference must be a generator"),
    ({"reference": np.ones((30, 2))}, r"reference must have shape.*\(any, 1\)"),
    ({"reference": steps([1, 2])}, "the reference's amplitude"),
    (TRACKING | {"tracked": "c"}, r"by name \(a, b\) or by number from 0 to 1; found 'c'"),
    (TRACKING | {"tracked": 2}, "found 2"),
    (TRACKING | {"tracked": -1}, "to 1; found -1"),
    (TRACKING | {"tracked": [True, False]}, "found True"),
    (TRACKING | {"tracked": np.array(0.5)}, "found 0.5"),
    (TRACKING | {"tracked": []}, "at least one output"),
    (TRACKING | {"tracked": ["a", 0]}, "none twice"),
    (TRACKING | {"tracked": None}, r"1 input\(s\) holds a, b at a freely chosen"),
    (
        {"plant": control.tf([1, -1], [1, -0.5, 0], dt=1), "reference": steps(1)},
        "none with a zero at steady state",
    ),
    ({"noise": steps(1)}, "give a number, not a generator"),
    ({"constraints": [1]}, "constraints must be a function"),
    ({"cost": "l3"}, "cost must be"),
    ({"plant": control.tf([1], [1, -1], dt=1), "u_limits": (0, 1)}, "only be pushed one way"),
]


@pytest.mark.parametrize(("change", "cause"), BAD, ids=[cause for _, cause in BAD])
def test_bad_input_is_refused_with_its_cause(change, cause):
    with pytest.raises(InputError, match=cause):
        pose(**GOOD | change)


def test_a_matrix_of_the_wrong_shape_is_named():
    with pytest.raises(InputError, match=r"B2 maps u to x.*\(2, 1\); found \(3, 1\)"):
        Plant(SPLIT, [1, 1], [1, 1, 1], [1, 0], [1, 0], dt=1)
