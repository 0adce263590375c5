"""The stages of a supervisor's step, in order: isolation, observer, detectors, modes.

Each is a tuple of constant arrays, a tuple of memory whose first axis runs over scenarios, and one
compiled function that allocates nothing. `fitting`, `imitation` and `calibration` find the
constants. All signals are deviations from rest.
"""
