"""Numbers that carry a unit, a magnitude, a per cent sign or a currency."""

import re

import polars as pl

from elmwood._tabular.numbers import CURRENCY, parse_numbers

DURATION = "h:mm:ss"  # stands for a unit; the values are seconds

# The sizes of the suffixes that one column may mix. Bytes are left out: a kB is 1,000 or 1,024.
_MAGNITUDES = {"": 1, "%": 0.01, "k": 1e3, "K": 1e3, "m": 1e6, "M": 1e6, "B": 1e9, "bn": 1e9}
_MEASURES: tuple[dict[str, float], ...] = (
    {"mm": 1, "cm": 10, "m": 1e3, "km": 1e6},
    {"mg": 1, "g": 1e3, "kg": 1e6, "t": 1e9},
    {"ml": 1, "mL": 1, "cl": 10, "dl": 100, "l": 1e3, "L": 1e3},
    {"ms": 1, "s": 1e3, "sec": 1e3, "min": 60e3, "h": 3_600e3, "hr": 3_600e3},
    {"W": 1, "kW": 1e3, "MW": 1e6, "GW": 1e9},
    {"Wh": 1, "kWh": 1e3, "MWh": 1e6, "GWh": 1e9},
)

_UNIT = r"^[-+]?[\d.,]*\d ?([\pL°][\pL°/²³]{0,9})$"
_SUFFIX = r"\s*(%|[\pL°][\pL°/²³]{0,9})$"
_PREFIX = rf"{CURRENCY}|USD|EUR|GBP|JPY|CHF|CAD|AUD|INR|CNY"
_AMOUNT = rf"^[-+−]?(?:{_PREFIX})?\s?[-+−]?[\d.,]*\d\s?(?:{CURRENCY})?(?:{_SUFFIX}|$)"
_CLOCK = r"^(?<sign>-?)(?<h>\d+):(?<m>[0-5]\d):(?<s>[0-5]\d(?:\.\d+)?)$"
_NAMING = re.compile(r"[A-Z]?|st|nd|rd|th|[ap]m|[AP]M")  # as in 12A, 2nd and 5pm
_PLURAL = "([a-z]{3})s$"
_FEW_VALUES, _FEW_UNITS = 10, 6


def find_unit(text: pl.Series, sample: pl.Series) -> tuple[str, bool]:
    """Return a column's unit, and whether other suffixes in it are to be converted to that one."""
    if sample.str.contains(_CLOCK).all():
        is_long = text.str.contains(r"^(-|0*(2[4-9]|[3-9]\d|[1-9]\d\d+):)").any()
        return DURATION if is_long else "", False  # else they are times of day
    if not _mostly_amounts(sample) or not text.str.contains(r"[%\pL°²³]$").any():
        return "", False
    amounts = text.filter(text.str.contains(_AMOUNT))
    suffixes = _suffixes(amounts)
    found = set(suffixes.unique())
    if found == {"", "%"}:
        return "", _are_fractions(amounts, suffixes == "%")
    if found <= _MAGNITUDES.keys() - {"%"} and _are_magnitudes(amounts, found):
        return "", True
    if len(found) > 1 and (sizes := next((m for m in _MEASURES if found <= m.keys()), None)):
        return min(found, key=lambda each: (sizes[each], each)), True
    return _common_unit(sample), False


def parse_amounts(text: pl.Series, decimal: str, unit: str, converts: bool) -> pl.Series:
    """Return stripped text as numbers of `unit`, with null where a cell is none."""
    if unit == DURATION:
        parts = text.str.extract_groups(_CLOCK).struct.unnest()
        hours, minutes, seconds = (parts[name].cast(pl.Float64) for name in "hms")
        sign = 1 - 2 * (parts["sign"] == "-").cast(pl.Float64)
        return (sign * (3600 * hours + 60 * minutes + seconds)).fill_null(parse_numbers(text))
    if not converts:
        if unit:  # of which "day" and "days" are spellings
            stem = re.sub(_PLURAL, r"\1", unit)
            text = _singular(text).str.strip_suffix(stem).str.strip_chars()
        return parse_numbers(text, decimal)
    sizes = next((each for each in _MEASURES if unit in each), _MAGNITUDES)
    ratios = {suffix: size / sizes.get(unit, 1) for suffix, size in sizes.items()} | {"": 1.0}
    factors = _suffixes(text).replace_strict(ratios, default=None, return_dtype=pl.Float64)
    return parse_numbers(text.str.replace(_SUFFIX, ""), decimal) * factors


def symbols_in(text: pl.Series) -> set[str]:
    """Return the currency and per cent signs among some cells."""
    found, pattern = set[str](), f"{CURRENCY}|%"
    while len(text := text.filter(text.str.contains(pattern))):  # quicker than extracting them all
        found.add(text[:1].str.extract(pattern, 0)[0])
        pattern = f"[[{CURRENCY}%]--[{''.join(found)}]]"
    return found


def mixed_units(text: pl.Series) -> list[str]:
    """Return a cell of each unit, if these are amounts in several that are not converted."""
    known = text.drop_nulls()
    if not _mostly_amounts(known.gather_every(len(known) // 100 + 1)):
        return []
    if len(symbols_in(known) - {"%"}) < 2 and not known.str.contains(r"[%\pL°]").any():
        return []
    amounts = known.filter(known.str.contains(_AMOUNT))
    amounts = amounts.filter(amounts.str.contains("[1-9]"))  # zero is zero in any unit
    currencies, suffixes = amounts.str.extract(f"({_PREFIX})"), _suffixes(_singular(amounts))
    if currencies.drop_nulls().n_unique() > 1:
        return amounts.filter(currencies.is_first_distinct() & currencies.is_not_null()).to_list()
    if not 1 < suffixes.n_unique() <= _FEW_UNITS or all(map(_NAMING.fullmatch, suffixes.unique())):
        return []  # with more they are codes, as 1012 AB is
    return amounts.filter(suffixes.is_first_distinct()).to_list()


def _mostly_amounts(sample: pl.Series) -> bool:
    return sample.str.contains(_AMOUNT).sum() > len(sample) / 2


def _suffixes(text: pl.Series) -> pl.Series:
    return text.str.extract(_SUFFIX).fill_null("")


def _singular(text: pl.Series) -> pl.Series:
    return text.str.replace(_PLURAL, "${1}")


def _are_fractions(amounts: pl.Series, is_percentage: pl.Series) -> bool:
    """Tell 0.05 among 5% and 7% from a 6 that has only lost its sign."""
    sizes = parse_numbers(amounts.str.replace(",", ".", literal=True)).abs()
    bare = sizes.filter(~is_percentage).drop_nulls()
    percentages = sizes.filter(is_percentage).drop_nulls()
    mostly_larger = (percentages > 1).sum() > len(percentages) / 2
    plain = symbols_in(amounts) == {"%"} and (bare <= 1).all() and (bare % 1 > 0).any()
    return bool(plain and mostly_larger)


def _are_magnitudes(amounts: pl.Series, found: set[str]) -> bool:
    """Tell 5k and $2M from flat 2B, a 4K screen and 5m of rope."""
    if amounts.str.contains(CURRENCY).any() or "k" in found or {"K", "M"} <= found:
        return True
    return "m" not in found and bool(amounts.str.contains(r"[.,]\d+\s?\pL+$").any())


def _common_unit(sample: pl.Series) -> str:
    units = sample.str.extract(_UNIT).unique().sort(descending=True)
    if _singular(units).n_unique() > 1 or not (unit := units[0]):
        return ""
    measured = unit.islower() and sample.n_unique() > _FEW_VALUES
    return unit if len(unit) > 1 or measured or sample.str.contains(" ").all() else ""  # not 4G
