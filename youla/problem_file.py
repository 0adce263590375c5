"""Problem files: TOML that states the arguments of `youla.design`.

This checks keys and types. The values are checked where those from Python are.
"""

import re
import tomllib
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from difflib import get_close_matches
from functools import reduce
from operator import add
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

from pydantic import AfterValidator, BaseModel, ConfigDict, ValidationError

import youla
from youla.errors import FileError, InputError
from youla.laws.writing import StrPath
from youla.model import costs, disturbances
from youla.model.cartpole import PRESETS
from youla.model.plant import Plant, sample_time
from youla.model.sampling import bare_plant
from youla.recording_file import read_recording


def _numbers(value: Any) -> Any:
    if isinstance(value, list):
        return [_numbers(item) for item in value]
    if type(value) not in (int, float):
        raise ValueError(f"expected a number without quotes, or a list of them; found {value!r}")
    return value


Numbers = Annotated[Any, AfterValidator(_numbers)]


class _Table(BaseModel):
    """A key that is left out is not passed on, so each default lives with its function."""

    model_config = ConfigDict(strict=True)

    def given(self) -> dict[str, Any]:
        return self.model_dump(exclude_unset=True)


class _Top(_Table):
    description: str = ""
    source: str = ""
    plant: dict[str, Any]
    disturbance: Any
    cost: Any = None
    reservoir: dict[str, Any] | None = None
    operating_point: dict[str, Any] | None = None
    dt: float | None = None
    u_limits: Numbers = None
    noise: Numbers = None
    model_error: float | None = None
    delay_error: Numbers = None
    seed: int | None = None
    samples: int | None = None


class _Linear(_Table):
    dt: float
    inputs: list[str] | None = None


class _StateSpace(_Linear):
    A: Numbers
    B: Numbers
    C: Numbers
    D: Numbers = None
    outputs: list[str] | None = None


class _Fraction(_Linear):
    numerator: Numbers
    denominator: Numbers
    outputs: list[str] | None = None


class _General(_Linear):
    A: Numbers
    B1: Numbers
    B2: Numbers
    C1: Numbers
    C2: Numbers
    D11: Numbers = None
    D12: Numbers = None
    D21: Numbers = None
    D22: Numbers = None
    measured: list[str] | None = None
    performance: list[str] | None = None


class _Preset(_Table):
    cartpole: str


class _Point(_Table):
    x: Numbers = None
    u: Numbers = None
    y: Numbers = None


class _Steps(_Table):
    amplitude: Numbers
    hold: Numbers = None


class _Impulses(_Table):
    amplitude: Numbers
    every: Numbers = None
    width: Numbers = None


class _Sines(_Table):
    amplitude: Numbers
    period: Numbers = None


class _Noise(_Table):
    std: Numbers
    correlation: Numbers = None


class _Recording(_Table):
    file: str
    columns: list[Any] | None = None
    delimiter: Literal[",", ";", "\t", " ", "|"] | None = None
    decimal: Literal[".", ","] | None = None


class _Weights(_Table):
    z: Numbers = None
    u: Numbers = None
    du: Numbers = None


class _Tuned(_Table):
    neurons: int | None = None


class _Random(_Tuned):
    states: int | None = None
    activation: str | None = None


T = TypeVar("T", bound=_Table)
# For each value of a table's `kind`: its other keys, and the function that takes them.
Kinds = Mapping[str, tuple[type[_Table], Callable[..., Any]]]

_COSTS: Kinds = {kind: (_Weights, cost) for kind, cost in costs.NAMED.items()}
# Looked up on use, since reservoirs need torch.
_RESERVOIRS: Kinds = {
    "tuned": (_Tuned, lambda **keys: youla.tuned_reservoir(**keys)),
    "random": (_Random, lambda **keys: youla.random_reservoir(**keys)),
}


def read_problem(path: StrPath) -> dict[str, Any]:
    """Return the keyword arguments of `youla.design` that a file states, or raise `FileError`."""
    top = _top(path)
    arguments = top.given()
    for remark in ("description", "source"):
        arguments.pop(remark, None)
    with _within(path, "[plant]"):
        arguments["plant"], channels = _plant(top.plant)
    with _within(path, "[disturbance]"):
        arguments["disturbance"] = _sum(top.disturbance, _disturbances(Path(path).parent, channels))
    with _within(path, "[cost]"):
        if isinstance(top.cost, str):
            _require_known(top.cost, _COSTS, "cost")
        elif top.cost is not None:
            arguments["cost"] = _sum(top.cost, _COSTS)
    if top.operating_point is not None:
        with _within(path, "[operating_point]"):
            arguments["operating_point"] = _checked(_Point, top.operating_point).given()
    if top.reservoir is not None:
        with _within(path, "[reservoir]"):
            arguments["reservoir"] = _built(top.reservoir, _RESERVOIRS)
    return arguments


def read_description(path: StrPath) -> str:
    """Return what a problem file says of itself."""
    return _top(path).description


def suggestion(word: str, known: Iterable[str]) -> str:
    """Return the end of a message about an unknown `word`: what was meant, or else the choices."""
    spellings = {choice.lower(): choice for choice in known}
    close = get_close_matches(word.lower(), spellings, n=1)
    if close:
        return f"did you mean {spellings[close[0]]!r}?"
    return f"choose from {', '.join(spellings.values())}"


def _top(path: StrPath) -> _Top:
    try:
        document = tomllib.loads(Path(path).read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise FileError(f"cannot read {path}: {error.strerror}") from error
    except ValueError as error:
        raise FileError(f"{path} is not valid TOML in UTF-8: {error}") from error
    with _within(path, "top level"):
        return _checked(_Top, document)


@contextmanager
def _within(path: StrPath, table: str) -> Iterator[None]:
    try:
        yield
    except ValueError as error:  # ours, and python-control's
        raise FileError(f"{path}, {table}: {error}") from error


def _require_known(word: Any, known: Iterable[str], what: str) -> None:
    if word not in list(known):
        raise InputError(f"unknown {what} {word!r}; {suggestion(str(word), known)}")


def _checked(schema: type[T], table: dict[str, Any]) -> T:
    for key in table:
        if key in _Top.model_fields and key not in schema.model_fields:
            raise InputError(f"{key} does not belong in this table; move it above the first table")
        _require_known(key, schema.model_fields, "key")
    try:
        return schema.model_validate(table)
    except ValidationError as error:
        first = error.errors()[0]
        key = str(first["loc"][0])
        if first["type"] == "value_error":
            raise InputError(f"{key}: {first['ctx']['error']}") from None
        if first["type"] != "missing":
            raise InputError(f"{key}: {first['msg']}; found {first['input']!r:.80}") from None
        cure = "; give the plant's sample time in seconds, or 0 for continuous time" * (key == "dt")
        raise InputError(f"{key} is missing{cure}") from None


def _built(table: Any, kinds: Kinds) -> Any:
    if not isinstance(table, dict):
        raise InputError(f"expected a table with a kind; found {table!r:.80}")
    keys = dict(table)
    if "kind" not in keys:
        misspelt = [f" (found {key!r})" for key in get_close_matches("kind", keys, n=1)]
        raise InputError(f"kind is missing{''.join(misspelt)}; choose from {', '.join(kinds)}")
    kind = keys.pop("kind")
    _require_known(kind, kinds, "kind")
    schema, build = kinds[kind]
    return build(**_checked(schema, keys).given())


def _sum(tables: Any, kinds: Kinds) -> Any:
    several = tables if tables and isinstance(tables, list) else [tables]
    return reduce(add, (_built(table, kinds) for table in several))


def _disturbances(folder: Path, channels: int) -> Kinds:
    def recording(file: str, **options: Any) -> disturbances.Disturbance:
        return disturbances.as_disturbance(read_recording(folder / file, channels, **options))

    return {
        "steps": (_Steps, disturbances.steps),
        "impulses": (_Impulses, disturbances.impulses),
        "sines": (_Sines, disturbances.sines),
        "noise": (_Noise, disturbances.noise),
        "recording": (_Recording, recording),
    }


def _plant(table: dict[str, Any]) -> tuple[Any, int]:
    """Return the plant, and its number of disturbance channels."""
    forms: tuple[type[_Table], ...] = (_StateSpace, _Fraction, _General)
    # The form that most keys fit, so that a misspelt key is measured against its own neighbours.
    form = max(forms, key=lambda form: len(table.keys() & form.model_fields.keys()))
    if get_close_matches("cartpole", table):
        form = _Preset
    keys = _checked(form, table).given()
    if form is _Preset:
        _require_known(keys["cartpole"], PRESETS, "cart-pole")
        return PRESETS[keys["cartpole"]], 1
    keys["dt"] = sample_time(keys["dt"], continuous=True)
    if form is _Fraction:
        return _fraction(**keys)
    plant = Plant(**keys) if form is _General else _state_space(**keys)
    return plant, plant.nd


def _state_space(outputs: list[str] | None = None, **keys: Any) -> Plant:
    try:
        return bare_plant(**keys, measured=outputs)
    except InputError as error:
        # The message has the general plant's names, which this file does not use.
        message = re.sub(r"^([BCD])[12]+", r"\1", str(error))
        raise InputError(re.sub("^measured", "outputs", message)) from None


def _fraction(numerator: Any, denominator: Any, dt: float, **names: list[str]) -> tuple[Any, int]:
    import control  # slow to import, and not needed for the other forms

    try:
        system = control.tf(numerator, denominator, dt, **names)
    except (TypeError, IndexError) as error:
        raise InputError(
            "numerator and denominator must each be a list of coefficients, or a matrix of such "
            f"lists with a row for each output ({error})"
        ) from error
    return system, system.ninputs
