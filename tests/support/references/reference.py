"""Generator `philox`, written from its definition and sharing no code with the daemon.

Arithmetic is rational, with each rounding spelled out. Where the definition allows an error, the
model carries both ends of the allowed interval through the later steps, all of which are monotonic.
"""

import functools
import math
from fractions import Fraction

import ml_dtypes
import mpmath
import numpy as np
import xxhash
from harness import numpy_dtype
from scipy.special import ndtri

INTEGERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
NARROW = ["float16", "bfloat16", "float8_e4m3fn", "float8_e5m2"]
FLOATS = [*NARROW, "float32", "float64"]
COMPLEX = ["complex64", "complex128"]
DTYPES = ["bool", *INTEGERS, *FLOATS, *COMPLEX]
DISTRIBUTIONS = {
    "bits": DTYPES[1:],
    "uniform": DTYPES,
    "normal": DTYPES[1:],
    "lognormal": DTYPES[1:],
    "exponential": DTYPES[1:],
    "truncated_normal": FLOATS + COMPLEX,
    "bernoulli": DTYPES[:-2],
    "range": DTYPES[1:],
    "linear": DTYPES[1:],
    "identity": DTYPES,
    "constant": DTYPES,
}
PATTERNS = ["range", "linear", "identity", "constant"]
PARAMETERS = {
    "bits": [],
    "uniform": ["low", "high", "int_scale"],
    "normal": ["mean", "stddev", "int_scale"],
    "lognormal": ["mean", "stddev", "int_scale"],
    "exponential": ["rate", "int_scale"],
    "truncated_normal": ["mean", "stddev", "low", "high", "int_scale"],
    "bernoulli": ["p"],
    "range": ["start", "step", "stop"],
    "linear": ["offset", "delta_row", "delta_column"],
    "identity": [],
    "constant": ["value"],
}
# The definition gives no bound for the exp of `lognormal`; this is the tests' own.
EXP_ULPS = 4


class Refused(Exception):
    """The spec is an error."""


def require(condition):
    if not condition:
        raise Refused


def dyadic(mantissa, exponent):
    return Fraction(mantissa << max(0, exponent), 1 << max(0, -exponent))


class Format:
    """A binary floating-point format. Its values are held in Python floats."""

    def __init__(self, name):
        info = ml_dtypes.finfo(numpy_dtype(name))
        self.bits, self.max = info.bits, float(info.max)
        self._fraction_bits, self._least_exponent = info.nmant, info.minexp

    def _ulp_exponent(self, numerator, denominator):
        size, exponent = abs(numerator), self._least_exponent
        if size:
            guess = size.bit_length() - denominator.bit_length()
            is_below = size << max(0, -guess) < denominator << max(0, guess)
            exponent = max(exponent, guess - is_below)
        return exponent - self._fraction_bits

    def ulp(self, x):
        return dyadic(1, self._ulp_exponent(*x.as_integer_ratio()))

    def _round_ratio(self, numerator, denominator, rule=round):
        """In plain integers, which are many times quicker than Fractions."""
        exponent = self._ulp_exponent(numerator, denominator)
        unit = denominator << max(0, exponent)
        ulps, rest = divmod(numerator << max(0, -exponent), unit)
        if rule is round:
            ulps += 2 * rest > unit or (2 * rest == unit and ulps % 2 == 1)
        elif rule is math.ceil:
            ulps += rest > 0
        size = math.inf if ulps.bit_length() + exponent > 1024 else abs(math.ldexp(ulps, exponent))
        return math.copysign(math.inf if size > self.max else size, -1 if numerator < 0 else 1)

    def round(self, x, rule=round):
        """To nearest even, or by math.floor or math.ceil. An overflow gives an infinity."""
        if isinstance(x, float) and (x == 0 or not math.isfinite(x)):
            return x
        return self._round_ratio(*x.as_integer_ratio(), rule)

    def saturate(self, x):
        return max(-self.max, min(self.max, x))

    def below(self, x):
        return self.round(Fraction(x) - Fraction(1, 2**1100), math.floor)

    def fma(self, a, b, c):
        (an, ad), (bn, bd), (cn, cd) = (x.as_integer_ratio() for x in (a, b, c))
        numerator = an * bn * cd + cn * ad * bd
        if numerator == 0:
            return a * b + c  # IEEE's sign of zero
        return self._round_ratio(numerator, ad * bd * cd)


FORMATS = {name: Format(name) for name in FLOATS}
F32, F64 = FORMATS["float32"], FORMATS["float64"]


def part_dtype(dtype):
    return {"complex64": "float32", "complex128": "float64"}.get(dtype, dtype)


def integer_range(dtype):
    """The least value, and one past the greatest."""
    return (0, 2) if dtype == "bool" else (np.iinfo(dtype).min, np.iinfo(dtype).max + 1)


def philox(key, blocks, stream):
    """Philox4x32-10: one row of four words for each block."""
    mask = 2**32 - 1
    blocks = np.asarray(blocks, np.uint64)
    k0, k1 = key & mask, key >> 32
    c0, c1 = blocks & mask, blocks >> 32
    c2, c3 = np.full_like(blocks, stream & mask), np.full_like(blocks, stream >> 32)
    for _ in range(10):
        p0, p1 = c0 * 0xD2511F53, c2 * 0xCD9E8D57
        c0, c1, c2, c3 = p1 >> 32 ^ c1 ^ k0, p1 & mask, p0 >> 32 ^ c3 ^ k1, p0 & mask
        k0, k1 = (k0 + 0x9E3779B9) & mask, (k1 + 0xBB67AE85) & mask
    return np.stack([c0, c1, c2, c3], axis=-1).astype("<u4")


def seed_and_stream(spec):
    if "seed_bytes" in spec:
        data = bytes.fromhex(spec["seed_bytes"])
        both = (
            int.from_bytes(data, "little") if len(data) == 16 else xxhash.xxh3_128_intdigest(data)
        )
        return both % 2**64, both >> 64
    named = xxhash.xxh3_64_intdigest(spec["name"].encode()) if "name" in spec else 0
    return spec.get("seed", 0) % 2**64, spec.get("stream", named) % 2**64


def from_mp(x):
    return dyadic(-abs(int(x.man)) if x < 0 else abs(int(x.man)), int(x.exp))


def inverse_cdf(p):
    if p > 0.5:
        return -inverse_cdf(1 - p)
    z = mpmath.mpf(ndtri(float(p)))
    step = (mpmath.ncdf(z) - p) / mpmath.npdf(z)
    return z - step / (1 + z * step / 2)  # Halley's method triples the 15 correct digits


class Model:
    """The parts of a tensor: its elements, or their halves if they are complex.

    Each distribution's method checks the spec and returns a function from an array of part numbers
    to a list of (least, greatest) allowed values.
    """

    def __init__(self, spec):
        self.spec, self.shape = spec, spec["shape"]
        self.dist = spec.get("dist", "uniform")
        self.dtype = part_dtype(spec.get("dtype", "float32"))
        self.parts = 2 if spec.get("dtype") in COMPLEX else 1
        self.format = FORMATS.get(self.dtype)
        size = numpy_dtype(self.dtype).itemsize
        self.w = F64 if size >= (8 if self.format else 4) else F32
        self.scale = 2 ** spec["int_scale"] if spec.get("int_scale", -1) >= 0 else None
        self.clamps = (-math.inf, math.inf)
        self.exact = self.dist in ("bits", "uniform", "bernoulli", *PATTERNS)
        self.tweak = "randint" if self.dist == "uniform" and not self.format else self.dist
        self._intervals = getattr(self, self.dist)()

    def ends(self, parts):
        """Two arrays of the part type: the least and the greatest allowed values."""
        parts = np.asarray(parts, np.uint64)
        if self.tweak == "bits":
            words = self.words(8 * numpy_dtype(self.dtype).itemsize, parts)
            return (np.frombuffer(words.tobytes(), numpy_dtype(self.dtype)),) * 2
        with mpmath.workprec(128):
            intervals = self._intervals(parts)
        return [np.array([end[k] for end in intervals], numpy_dtype(self.dtype)) for k in (0, 1)]

    def words(self, bits, indices):
        """The numbers of that width in the byte string, as rows of bytes."""
        seed, stream = seed_and_stream(self.spec)
        tweak = 0 if self.tweak == "bits" else xxhash.xxh3_64_intdigest(self.tweak.encode())
        per_block = 128 // bits
        blocks = philox(seed ^ tweak, indices // per_block, stream).view(np.uint8)
        return blocks.reshape(-1, per_block, bits // 8)[
            np.arange(len(indices)), indices % per_block
        ]

    def x(self, bits, indices):
        return [int.from_bytes(row.tobytes(), "little") for row in self.words(bits, indices)]

    def log_v(self, indices):
        words = self.x(self.w.bits, indices)
        if self.w is F64:
            return [mpmath.log(((x >> 12) + 0.5) * 2.0**-52) for x in words]
        factor = float.fromhex("0x1.fffffep-32")
        return [mpmath.log(F32.fma(F32.round(x >> 1), factor, 2.0**-32)) for x in words]

    def in_w(self, value):
        rounded = self.w.round(value)
        require(not value or math.isinf(value) or 0 < abs(rounded) < math.inf)
        return rounded

    def parameter(self, key, default):
        return self.in_w(float(self.spec.get(key, default)))

    def store(self, v):
        if self.format:
            return self.format.saturate(self.format.round(self.w.round(v)))
        least, end = integer_range(self.dtype)
        return round(max(least, min(end - 1, v)))

    def finish(self, *candidates):
        """Values in W, through int_scale, the clamps and storing."""
        ends = []
        for v in (min(candidates), max(candidates)):
            if self.scale and math.isfinite(v):
                v = float(Fraction(math.trunc(Fraction(v) * self.scale), self.scale))
            lower, upper = self.clamps
            ends.append(self.store(lower if v < lower else upper if v > upper else v))
        return ends

    def bound(self, lower, upper):
        require(lower < math.inf and upper > -math.inf)
        lower, upper = self.format.saturate(lower), self.format.saturate(upper)
        if self.scale:
            lower = float(Fraction(math.ceil(Fraction(lower) * self.scale), self.scale))
            upper = float(Fraction(math.floor(Fraction(upper) * self.scale), self.scale))
        require(lower <= upper)
        self.clamps = (lower + 0.0, upper + 0.0)

    def bits(self):
        return None

    def uniform(self):
        if not self.format:
            return self._integer_uniform()
        w, low, high = self.w, self.parameter("low", 0), self.parameter("high", 1)
        low64, high64 = float(self.spec.get("low", 0)), float(self.spec.get("high", 1))
        require(low64 <= high64 and max(abs(low), abs(high)) <= self.format.max)
        if low64 == high64:
            return lambda parts: [[self.store(low)] * 2] * len(parts)
        self.bound(self.format.round(low64, math.ceil), self.format.below(self.store(high)))
        factor = 2 if math.isinf(w.fma(-1, low, high)) else 1
        low, high = w.round(low / factor), w.round(high / factor)
        span, kept = w.fma(-1, low, high), 53 if w is F64 else 24
        return lambda parts: [
            self.finish(w.round(factor * w.fma((x >> w.bits - kept) / 2**kept, span, low)))
            for x in self.x(w.bits, parts)
        ]

    def _integer_uniform(self):
        least, end = integer_range(self.dtype)
        low = self.spec.get("low", 0 if "high" in self.spec else least)
        high = self.spec.get("high", end)
        require(least <= low < high <= end)
        if (low, high) == (least, end) and self.dtype != "bool":
            self.tweak = "bits"
        n = high - low
        k = 32 if n <= 2**16 else 64 if n <= 2**48 else 128
        return lambda parts: [[low + (x * n >> k)] * 2 for x in self.x(k, parts)]

    def _normals(self):
        w, mean, stddev = self.w, self.parameter("mean", 0), self.parameter("stddev", 1)
        error, dropped = (1e-15, 12) if w is F64 else (5e-7, 0)

        def intervals(parts):
            even = parts // 2 * 2
            for i, log, x in zip(parts, self.log_v(even), self.x(w.bits, even + 1), strict=True):
                r = mpmath.sqrt(-2 * log)
                half_turns = mpmath.ldexp(x >> dropped, 1 + dropped - w.bits)
                z = r * (mpmath.sinpi if i % 2 else mpmath.cospi)(half_turns)
                ends = [from_mp(z + sign * error * max(1, r)) for sign in (-1, 1)]
                yield [w.fma(end, stddev, mean) for end in ends]

        return intervals

    def normal(self):
        normals = self._normals()
        return lambda parts: [self.finish(*ends) for ends in normals(parts)]

    def lognormal(self):
        normals = self._normals()

        def exp(x, sign):
            exact = from_mp(mpmath.exp(max(-800, min(800, x))))
            return self.w.round(max(0, exact + sign * EXP_ULPS * self.w.ulp(exact)))

        return lambda parts: [self.finish(exp(lo, -1), exp(hi, 1)) for lo, hi in normals(parts)]

    def exponential(self):
        rate, error = self.parameter("rate", 1), Fraction(1e-15 if self.w is F64 else 3e-7)

        def interval(log):
            exact = from_mp(-log / rate)
            return self.finish(*(self.w.round(exact * (1 + sign * error)) for sign in (-1, 1)))

        return lambda parts: [interval(log) for log in self.log_v(parts)]

    def truncated_normal(self):
        spec, w = self.spec, self.w
        mean, stddev = self.parameter("mean", 0), self.parameter("stddev", 1)
        low, high = float(spec.get("low", -math.inf)), float(spec.get("high", math.inf))
        if "low" not in spec and "high" not in spec:
            low, high = (spec.get("mean", 0) + k * spec.get("stddev", 1) for k in (-2.0, 2.0))
            require(math.isfinite(low) and math.isfinite(high))
        require(low < high)
        self.bound(self.format.round(low, math.ceil), self.format.round(high, math.floor))
        with mpmath.workprec(128):
            a, b = ((mpmath.mpf(self.in_w(end)) - mean) / stddev for end in (low, high))
        require(a <= 10 and b >= -10)
        # Mirrored, a window in the upper tail needs no extra digits; a narrow one does.
        side = -1 if a > 0 else 1
        precision = 128 + (max(0, -mpmath.mag(b - a)) if 0 < b - a < 1 else 0)

        @functools.cache
        def start_and_mass():
            start, end = (mpmath.ncdf(max(-40, min(40, side * z))) for z in (a, b))
            return start, end - start

        def interval(x):
            with mpmath.workprec(precision + w.bits):
                m = mpmath.ldexp(2 * x + 1, -1 - w.bits)
                start, mass = start_and_mass()
                z = side * inverse_cdf(start + m * mass)
            error = from_mp((1e-12 if w is F64 else 1e-5) * min(b - a, max(mpmath.mpf(1), abs(z))))
            z = from_mp(z)
            error += 8 * w.ulp(z)
            return self.finish(*(w.fma(end, stddev, mean) for end in (z - error, z + error)))

        return lambda parts: [interval(x) for x in self.x(w.bits, parts)]

    def bernoulli(self):
        threshold = round(Fraction(self.spec.get("p", 0.5)) * 2**32)
        return lambda parts: [[int(x < threshold)] * 2 for x in self.x(32, parts)]

    def _step(self, index, delta, base):
        if not self.format:
            return base + index * delta
        return F64.fma(float(index), float(delta), base) if math.isfinite(base) else base

    def _row_and_column(self, i):
        rows, columns = [1, 1, *self.shape][-2:]
        return i // columns % rows, i % columns

    def _pattern(self, element):
        """Patterns are monotonic along both axes, so the extremes are at the corners."""
        rows, columns = [1, 1, *self.shape][-2:]
        count = math.prod(self.shape)
        for i in (0, columns - 1, (rows - 1) * columns, count - 1) if count else ():
            if self.format:
                require(abs(self.w.round(element(i))) <= self.format.max)
            else:
                require(element(i) in range(*integer_range(self.dtype)))
        return lambda parts: [
            [self.store(0 if part % self.parts else element(part // self.parts))] * 2
            for part in map(int, parts)
        ]

    def _numbers(self, **defaults):
        values = [self.spec.get(key, default) for key, default in defaults.items()]
        if not self.format:
            return values
        for value in values:
            self.in_w(float(value))  # checked in W, but used as it is
        return [float(value) for value in values]

    def range(self):
        start, step = self._numbers(start=0, step=1)
        return self._pattern(lambda i: self._step(i, step, start))

    def linear(self):
        offset, delta_row, delta_column = self._numbers(offset=0, delta_row=0, delta_column=0)

        def element(i):
            row, column = self._row_and_column(i)
            return self._step(column, delta_column, self._step(row, delta_row, offset))

        return self._pattern(element)

    def identity(self):
        return self._pattern(lambda i: int(len(set(self._row_and_column(i))) == 1))

    def constant(self):
        (value,) = self._numbers(value=0)
        return self._pattern(lambda i: value)
