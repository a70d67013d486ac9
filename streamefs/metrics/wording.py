"""Values as people read them."""

import math


def percent(share: float) -> str:
    """A share with the digits that matter. Only exactly none and all read 0% and 100%."""
    if share < 0:
        return f"−{percent(-share)}"
    if share == 0 or share >= 1:
        return f"{share:,.0%}"
    if share < 0.00001:
        return "<0.001%"
    if share < 0.0095:
        return f"{share * 100:.2g}%"
    if share > 0.999:
        return ">99.9%"
    return f"{share:.1%}" if share < 0.0995 or share > 0.99 else f"{share:.0%}"


def amount(value: float | None) -> str:
    """A value in a metric's own units, to three digits or to the last whole one."""
    if value is None:
        return "none"
    if value and not 1e-6 <= abs(value) < 1e15:
        return f"{value:.3g}".replace("-", "−", value < 0)
    decimals = max(0, 2 - math.floor(math.log10(abs(value)))) if value else 0
    text = f"{value + 0:,.{decimals}f}".replace("-", "−")
    return text.rstrip("0").rstrip(".") if decimals else text


def more_or_fewer(excess: float, things: str) -> str:
    return f"{abs(excess):,.0f} {'more' if excess > 0 else 'fewer'} {things}"


def duration(microseconds: int) -> str:
    """In the largest unit of which there are at least two."""
    units = (("day", 86_400), ("hour", 3600), ("minute", 60))
    name, seconds = next((each for each in units if microseconds >= 2e6 * each[1]), ("second", 1))
    count = max(round(microseconds / 1e6 / seconds), 1)
    return f"{count} {name}{'s' * (count > 1)}"
