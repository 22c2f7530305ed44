"""Single values, from the text that people write. Each raises `BadValue` with the fix."""

import argparse
import re
import shlex
from collections.abc import Mapping
from decimal import Decimal, InvalidOperation
from typing import Any

from sparring.base.errors import did_you_mean
from sparring.settings.fields import MAX_FLOAT32

_BOOLS = dict.fromkeys(("true", "yes", "on", "1"), True) | dict.fromkeys(("false", "no", "off", "0"), False)


class BadValue(argparse.ArgumentTypeError):
    """Raised for a value that does not suit its setting. The caller, which may be argparse, adds the location."""


def show(value: Any) -> str:
    """Describes a value for an error message."""
    if isinstance(value, dict):
        return "a block of keys"
    if isinstance(value, list):
        return "a list"
    return "nothing" if value is None else repr(str(value)[:60])


def _number(value: Any) -> Decimal:
    try:
        number = Decimal(str(value).replace("\N{MINUS SIGN}", "-"))
    except InvalidOperation:
        fix = ""
        if re.fullmatch(r"[-+]?[\d.' ]*,?[\d,.' ]*(e[-+]?\d+)?", str(value)[:60], re.IGNORECASE):
            fix = " Use a point for decimals, and no separator for thousands: 0.99, 500000."
        raise BadValue(f"expected a number, but found {show(value)}.{fix}") from None
    if not number.is_finite() or number.copy_abs() > Decimal(MAX_FLOAT32):
        raise BadValue(f"expected an ordinary number, but found {show(value)}.")
    return number


def to_float(value: Any) -> float:
    return float(_number(value))


def to_int(value: Any) -> int:
    number = _number(value)
    if re.fullmatch(r"[1-9]\d{0,2}\.\d{3}", str(value)):
        raise BadValue(f"{value} could be thousands or a fraction. Write a whole number with no point.")
    if number != number.to_integral_value() or number.copy_abs() >= 2**62:
        raise BadValue(f"expected a whole number below 4e18, but found {show(value)}.")
    return int(number)


def to_bool(value: Any) -> bool:
    word = str(value).lower().strip()
    if word not in _BOOLS:
        raise BadValue(f"expected true or false, but found {show(value)}.")
    return _BOOLS[word]


def to_text(value: Any) -> str:
    if value is None or isinstance(value, dict | list):
        raise BadValue(f"expected a name or a path, but found {show(value)}.")
    return str(value)


def to_choice(value: Any, choices: tuple[str, ...]) -> str:
    choice = str(value).lower().strip()
    if choice not in choices:
        expected = f"expected one of {', '.join(choices)}, but found {show(value)}."
        raise BadValue(expected + did_you_mean(choice, choices))
    return choice


def to_widths(value: Any) -> int | tuple[int, ...]:
    """Reads `hidden_units`: one width for all layers, or a list of widths."""
    if isinstance(value, str) and re.fullmatch(r"\d+(, +\d+)+", value[:100]):
        raise BadValue(f"a list needs brackets. Write [{value}].")
    if value == []:
        raise BadValue("the list is empty. Give each layer's width, such as [256, 128].")
    return tuple(map(to_int, value)) if isinstance(value, list) else to_int(value)


def to_arguments(value: Any) -> tuple[str, ...]:
    """Reads command-line arguments.

    A list is taken as it is. One string is split as a shell would, but keeps its backslashes.
    """
    if isinstance(value, list):
        return tuple(map(to_text, value))
    try:
        return tuple(shlex.split(to_text(value).replace("\\", "\\\\")))
    except ValueError:
        raise BadValue("a quote is not closed. Write the arguments as a list.") from None


def to_patience(value: Any) -> int | str | None:
    if value is None:
        return None
    try:
        return "auto" if str(value).strip().lower() == "auto" else to_int(value)
    except BadValue:
        raise BadValue(f"expected a whole number or auto, but found {show(value)}.") from None


def check_range(value: Any, limits: Mapping[str, Any]) -> None:
    numbers = value if isinstance(value, tuple) else (value,)
    for number in numbers:
        if not isinstance(number, int | float):
            continue
        if limits["least"] is not None and number < limits["least"]:
            raise BadValue(f"{number} is too small. Use {limits['least']} or more.")
        if limits["above"] is not None and number <= limits["above"]:
            raise BadValue(f"{number} is too small. Use more than {limits['above']}.")
        if limits["most"] is not None and number > limits["most"]:
            raise BadValue(f"{number} is too large. Use {limits['most']} or less.")
