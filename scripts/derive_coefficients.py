"""Derive the polynomials of kernels/math/ and print them as coefficients.h.

    python scripts/derive_coefficients.py > kernels/math/coefficients.h

Each fit is weighted least squares on Chebyshev nodes, pulled toward minimax by Lawson's
reweighting. Coefficients are then rounded one at a time, lowest power first, and the rest refitted,
so that each makes up for the rounding of those before it.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import mpmath as mp

mp.mp.dps = 90

Function = Callable[[mp.mpf], mp.mpf]


@dataclass(frozen=True)
class Fit:
    """A polynomial p with p(x) = function(x) on [low, high]."""

    name: str
    formula: str
    function: Function
    low: float
    high: float
    degree: int
    fixed: tuple[float, ...] = ()  # the lowest coefficients, where they must be exact
    weight: Function | None = None  # what multiplies the error; None for relative error

    @property
    def precision(self) -> int:
        return 24 if "32" in self.name else 53


def solve(rows: list[list[mp.mpf]], wanted: list[mp.mpf], weights: list[mp.mpf]) -> list[mp.mpf]:
    """Weighted least squares, by the normal equations."""
    columns = list(zip(*rows, strict=True))
    weighted = [[w * value for w, value in zip(weights, c, strict=True)] for c in columns]
    gram = mp.matrix([[mp.fdot(a, b) for b in columns] for a in weighted])
    return list(mp.lu_solve(gram, mp.matrix([mp.fdot(a, wanted) for a in weighted])))


def derive(fit: Fit) -> tuple[list[float], float]:
    """The rounded coefficients, lowest power first, and their worst error at the nodes."""
    count = 6 * (fit.degree + 1)
    middle, radius = mp.mpf(fit.low + fit.high) / 2, mp.mpf(fit.high - fit.low) / 2
    nodes = [middle + radius * mp.cospi((k + mp.mpf(0.5)) / count) for k in range(count)]
    values = [fit.function(x) for x in nodes]
    scales = [fit.weight(x) if fit.weight else 1 / y for x, y in zip(nodes, values, strict=True)]
    rows = [[s * x**k for k in range(fit.degree + 1)] for x, s in zip(nodes, scales, strict=True)]
    weights = [mp.mpf(1)] * count

    def errors(terms: list[mp.mpf]) -> list[mp.mpf]:
        return [s * y - mp.fdot(r, terms) for s, y, r in zip(scales, values, rows, strict=True)]

    def complete(known: list[mp.mpf]) -> list[mp.mpf]:
        return known + solve([row[len(known) :] for row in rows], errors(known), weights)

    terms = [mp.mpf(term) for term in fit.fixed]
    for _ in range(20):
        weights = [w * abs(e) for w, e in zip(weights, errors(complete(terms)), strict=True)]
        largest = max(weights)
        weights = [w / largest + mp.mpf("1e-6") for w in weights]
    while len(terms) <= fit.degree:
        term = complete(terms)[len(terms)]
        with mp.workprec(fit.precision):
            terms.append(+term)
    return [float(term) for term in terms], float(max(abs(e) for e in errors(terms)))


def quantile_ratio(w: mp.mpf) -> mp.mpf:
    """z / (Phi(z) - 1/2), as a function of w = -2 ln(4 Phi(z) (1 - Phi(z)))."""
    twice_centre = mp.sqrt(-mp.expm1(-w / 2))
    return 2 * mp.sqrt(2) * mp.erfinv(twice_centre) / twice_centre


def sine(width: int, degree: int) -> Fit:
    def function(x: mp.mpf) -> mp.mpf:
        return mp.sinpi(mp.sqrt(x) / 2) / mp.sqrt(x)

    return Fit(f"SIN{width}", "sin(t pi/2) / t, x = t^2", function, 0, 1, degree)


def cosine(width: int, degree: int) -> Fit:
    def function(x: mp.mpf) -> mp.mpf:
        return mp.cospi(mp.sqrt(x) / 2)

    return Fit(f"COS{width}", "cos(t pi/2), x = t^2", function, 0, 1, degree, (1,), lambda _: 1)


def exponential(width: int, degree: int) -> Fit:
    return Fit(f"EXP{width}", "exp(x)", mp.exp, -0.3467, 0.3467, degree, (1, 1))


def quantile_centre(width: int, end: float, degree: int) -> Fit:
    half = end / 2
    formula = f"z / (Phi(z) - 1/2), x = w - {half}"
    name = f"QUANTILE{width}_CENTRE"
    return Fit(name, formula, lambda x: quantile_ratio(x + half), -half, half, degree)


def quantile_tail(name: str, low: float, origin: float, high: float, degree: int) -> Fit:
    def function(x: mp.mpf) -> mp.mpf:
        return quantile_ratio((x + origin) ** 2)

    formula = f"z / (Phi(z) - 1/2), x = sqrt(w) - {origin}"
    return Fit(name, formula, function, low - origin, high - origin, degree)


def log64_remainder(x: mp.mpf) -> mp.mpf:
    return -4 * (mp.atanh(mp.sqrt(x)) / mp.sqrt(x) - 1) / x


FITS = [
    Fit("LOG32", "-2 ln(1 + x) / x", lambda x: -2 * mp.log1p(x) / x, -0.2929, 0.4143, 8, (-2,)),
    sine(32, 4),
    cosine(32, 4),
    exponential(32, 6),
    quantile_centre(32, 9, 9),
    quantile_tail("QUANTILE32_TAIL", 3, 4.5, 6, 9),
    quantile_tail("QUANTILE32_FAR", 6, 9.5, 13, 8),
    Fit(
        "LOG64",
        "-4 (atanh(s) / s - 1) / x, x = s^2",
        log64_remainder,
        0,
        0.02945,
        6,
        weight=lambda x: x / 4,
    ),
    sine(64, 8),
    cosine(64, 8),
    exponential(64, 11),
    quantile_centre(64, 9, 21),
    quantile_tail("QUANTILE64_TAIL", 3, 4.5, 6, 25),
    quantile_tail("QUANTILE64_FAR", 6, 10, 14.5, 27),
]


def literal(value: float, precision: int) -> str:
    mantissa, exponent = value.hex().split("p")
    return f"{mantissa.rstrip('0').rstrip('.')}p{exponent}{'F' if precision == 24 else ''}"


def main() -> None:
    print("/* Written by scripts/derive_coefficients.py. Lowest power first. Each error is that of")
    print(" * the rounded polynomial in exact arithmetic; w is -2 ln(4 Phi(z) (1 - Phi(z))). */")
    print("#pragma once\n\n/* clang-format off */")
    for fit in FITS:
        terms, error = derive(fit)
        words = [literal(term, fit.precision) for term in terms]
        lines = [", ".join(words[at : at + 3]) for at in range(0, len(words), 3)]
        print(f"\n/* {fit.formula} on [{fit.low}, {fit.high}]: error {error:.1e} */")
        print(f"#define {fit.name}_TERMS \\\n    " + ", \\\n    ".join(lines))
    print("\n/* clang-format on */")


if __name__ == "__main__":
    main()
