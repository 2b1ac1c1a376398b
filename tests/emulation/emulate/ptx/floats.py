"""Float arithmetic and conversions, and which of them would not be reproducible."""

from __future__ import annotations

from emulate.csource import ROUNDINGS
from emulate.ptx.instruction import INTEGER, Instruction, is_signed, rules, width

FLOAT = "(?:b?f16|f32|f64)"
PAIRED = "(?:b?f16|e4m3|e5m2)"
FLOAT_KINDS = {"f16", "f16x2", "bf16", "bf16x2", "f32", "f32x2", "f64"}
OPERATIONS = {
    "add": "ADD",
    "sub": "ADD",
    "mul": "MULTIPLY",
    "fma": "MULTIPLY_ADD",
    "div": "DIVIDE",
    "rcp": "RECIPROCAL",
    "sqrt": "SQUARE_ROOT",
}


def objection(opcode: str) -> str | None:
    """Why the result of this opcode may differ between GPUs, or from the CPU's."""
    name, *modifiers = opcode.split(".")
    if "approx" in modifiers or "full" in modifiers:
        return "is approximate"
    if "ftz" in modifiers:
        return "flushes subnormals to zero"
    if FLOAT_KINDS.isdisjoint(modifiers):
        return None
    has_rounding = any(f"r{letter}" in modifiers for letter in ROUNDINGS)
    if name == "mad" or (name in ("add", "sub", "mul") and not has_rounding):
        return "may be fused (is --fmad=false in force?)"
    return None


def c_format(kind: str) -> str:
    return f"FORMAT_{kind.upper()}"


def sign_bit(kind: str) -> str:
    return f"(1ULL << {width(kind) - 1})"


@rules.add(rf"({'|'.join(OPERATIONS)})\.r([nzmp])\.(f32|f64)")
@rules.add(r"(add|sub|mul|fma)\.r([nzmp])\.(sat\.f32)")
def compute(op: Instruction, name: str, rounding: str, suffix: str) -> str:
    kind = suffix.removeprefix("sat.")
    a, b, c = [*op.sources(kind), "0", "0"][:3]
    if name == "sub":
        b = f"{b} ^ {sign_bit(kind)}"
    result = f"compute_{kind}({OPERATIONS[name]}, {ROUNDINGS[rounding]}, {a}, {b}, {c})"
    return op.write(kind, result if kind == suffix else f"saturate_f32({result})")


@rules.add(rf"neg\.({FLOAT})")
def negate(op: Instruction, kind: str) -> str:
    return op.write(kind, f"{op.read(1, kind)} ^ {sign_bit(kind)}")


@rules.add(rf"abs\.({FLOAT})")
def magnitude(op: Instruction, kind: str) -> str:
    return op.write(kind, f"{op.read(1, kind)} & ~{sign_bit(kind)}")


@rules.add(r"copysign\.(f32|f64)")
def copy_sign(op: Instruction, kind: str) -> str:
    sign, value = op.sources(kind)
    return op.write(kind, f"({sign} & {sign_bit(kind)}) | ({value} & ~{sign_bit(kind)})")


@rules.add(rf"(min|max)(\.NaN)?\.({FLOAT})(x2)?")
def extreme(op: Instruction, name: str, nan_wins: str, kind: str, paired: str) -> str:
    def of(a: str, b: str) -> str:
        return f"float_extreme({c_format(kind)}, {a}, {b}, {name == 'min':d}, {bool(nan_wins):d})"

    a, b = op.sources(kind + paired)
    if not paired:
        return op.write(kind, of(a, b))
    high, low = of(f"{a} >> 16", f"{b} >> 16"), of(f"{a} & 0xffff", f"{b} & 0xffff")
    return op.write("b32", f"{high} << 16 | {low}")


def converted(to: str, source: str, value: str, rounding: str, finite: str) -> str:
    mode = ROUNDINGS[rounding or "n"]  # a conversion that widens is exact, and names none
    return f"convert_float({c_format(to)}, {c_format(source)}, {value}, {mode}, {bool(finite):d})"


@rules.add(rf"cvt(?:\.r([nzmp]))?(\.satfinite)?\.({FLOAT})\.({FLOAT})")
def convert(op: Instruction, rounding: str, finite: str, to: str, source: str) -> str:
    return op.write(to, converted(to, source, op.read(1, source), rounding, finite))


@rules.add(rf"cvt\.r([nz])(\.satfinite)?\.({PAIRED})x2\.f32")
def convert_two(op: Instruction, rounding: str, finite: str, to: str) -> str:
    """The first source goes to the upper half."""
    high, low = (converted(to, "f32", value, rounding, finite) for value in op.sources("f32"))
    return op.write(f"{to}x2", f"{high} << {width(to)} | {low}")


@rules.add(rf"cvt\.r(n)(\.satfinite)?\.({PAIRED})x2\.({PAIRED})x2")
def convert_pair(op: Instruction, rounding: str, finite: str, to: str, source: str) -> str:
    pair, bits = op.read(1, f"{source}x2"), width(source)
    high = converted(to, source, f"{pair} >> {bits}", rounding, finite)
    low = converted(to, source, f"{pair} & {(1 << bits) - 1}", rounding, finite)
    return op.write(f"{to}x2", f"{high} << {width(to)} | {low}")


@rules.add(r"cvt\.sat\.f32\.f32")
def saturate(op: Instruction) -> str:
    return op.write("f32", f"saturate_f32({op.read(1, 'f32')})")


@rules.add(rf"cvt\.r([nzmp])i\.({FLOAT})\.\2")
def round_to_integer(op: Instruction, rounding: str, kind: str) -> str:
    value = op.read(1, kind)
    return op.write(kind, f"round_to_integer({c_format(kind)}, {value}, {ROUNDINGS[rounding]})")


@rules.add(rf"cvt\.r([nzmp])\.({FLOAT})\.({INTEGER})")
def from_integer(op: Instruction, rounding: str, to: str, source: str) -> str:
    value = op.read(1, source)
    return op.write(to, f"float_from_integer({c_format(to)}, {value}, {ROUNDINGS[rounding]})")


@rules.add(rf"cvt\.r([nzmp])i(?:\.sat)?\.({INTEGER})\.({FLOAT})")
def to_integer(op: Instruction, rounding: str, to: str, source: str) -> str:
    value = f"{c_format(source)}, {op.read(1, source)}, {ROUNDINGS[rounding]}"
    return op.write(to, f"integer_from_float({value}, {width(to)}, {is_signed(to):d})")
