"""Design a speed controller, take over a running motor, and follow set-points."""

import control
import numpy as np

import youla

# From volts to rad/s.
motor = control.c2d(control.ss([[-10, 1], [-0.02, -2]], [0, 2], [1, 0], 0), 0.02)
controller = youla.design(
    motor,
    reference=youla.steps(1.5, hold=(50, 100)),
    operating_point={"u": 20, "y": 1.998},
    u_limits=(0, 60),
    du_limits=(-2, 2),
    cost=youla.l2(z=1, du=0.002),
    noise=1e-3,
).controller

# The motor is already running at 30 V. The controller holds it there until it has a reference.
u = np.array([30.0])
x = np.linalg.solve(np.eye(2) - motor.A, motor.B @ u)
controller.reset(y=motor.C @ x, u=u)

# 60 V cannot hold 9 rad/s.
for reference in (None, 2.0, 9.0, 4.0):
    for _ in range(250):
        y = motor.C @ x
        u = controller.step(y, reference)
        x = motor.A @ x + motor.B @ u
    flag = ", unreachable" if controller.unreachable else ""
    print(f"asked for {controller.reference[0]:.2f}: {y[0]:.2f} rad/s at {u[0]:.0f} V{flag}")
