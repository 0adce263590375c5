"""Attacks written as text, for the command line: KIND[,KEY=VALUE]..."""

from typing import Any

from attacks.models import KINDS, POINTS, Attack, on_off, points_of
from attacks.models.attack import Where, require_known
from youla.errors import InputError

_OWN = {"sine": ["period"], "denial": ["fill"], "stealthy": ["detector", "rounds"]}
SIZELESS = ("covert", "stealthy")


def settings_of(text: str, defaults: dict[str, Any]) -> tuple[str, dict[str, Any]]:
    """Return the kind and its settings, always with a point. `defaults` of None are ignored."""
    kind, *pairs = (word.strip() for word in text.split(","))
    require_known("attack", [kind], KINDS)
    known = ["point", *["size"] * (kind not in SIZELESS), *Where.__annotations__, "on", "off"]
    known += _OWN.get(kind, [])
    settings: dict[str, Any] = {"point": points_of(kind)[0]}
    settings |= {key: v for key, v in defaults.items() if v is not None and key in known}
    for pair in pairs:
        key, equals, value = (word.strip() for word in pair.partition("="))
        if not equals:
            raise InputError(f"write settings as in bias,point=actuator,size=6; found {pair!r:.80}")
        require_known(f"{kind} setting", [key], known)
        settings[key] = value_of(value)
    require_known("point", [settings["point"]], POINTS)
    return kind, settings


def attack_of(kind: str, settings: dict[str, Any]) -> Attack:
    """Return the attack. With the settings `on` and `off` it pauses; either stands for both."""
    own = {key: value for key, value in settings.items() if key not in ("on", "off")}
    attack = KINDS[kind](**own)
    if len(own) == len(settings):
        return attack
    on = settings["on" if "on" in settings else "off"]
    return on_off(attack, on, settings.get("off", on))


def value_of(text: str) -> int | float | str:
    """Return the number that `text` spells, or else the text."""
    for kind in (int, float):
        try:
            return kind(text)
        except ValueError:
            continue
    return text
