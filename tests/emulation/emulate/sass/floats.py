"""Float instructions."""

from __future__ import annotations

from emulate.csource import ROUNDINGS, float_relation, integer_type
from emulate.errors import Failure
from emulate.sass.instruction import Instruction, integer, predicate, rules, set_predicate
from emulate.sass.integers import set_both

ROUNDING = r"(?:\.R([ZMP]))?"
INTEGER_ROUNDINGS = {"": "TO_NEAREST", "TRUNC": "TO_ZERO", "FLOOR": "DOWNWARD", "CEIL": "UPWARD"}
INTEGER_ROUNDING = r"(?:\.(TRUNC|FLOOR|CEIL))?"
RELATION = r"((?:EQ|NE|[LG][TE])U?|NUM|NAN)"
OPERATIONS = {"ADD": "ADD", "MUL": "MULTIPLY", "FMA": "MULTIPLY_ADD"}
SPECIAL_FUNCTIONS = {
    "RCP": "RECIPROCAL",
    "RSQ": "RECIPROCAL_ROOT",
    "SQRT": "SQUARE_ROOT",
    "SIN": "SINE_OF_TURNS",
    "COS": "COSINE_OF_TURNS",
    "LG2": "LOG2",
    "EX2": "EXP2",
}


def mode(rounding: str) -> str:
    return ROUNDINGS[rounding.lower() or "n"]


def flushed(value: str, flushes: str) -> str:
    return f"flush_f32({value})" if flushes else value


def register_bits(kind: str) -> int:
    return 64 if kind.endswith("64") else 32


@rules.add(rf"F(ADD|MUL|FMA)(\.FTZ)?{ROUNDING}(\.SAT)?")
def compute_f32(op: Instruction, name: str, flushes: str, rounding: str, saturates: str) -> str:
    values = [flushed(op.float_bits(k), flushes) for k in range(1, len(op.operands))]
    arguments = ", ".join([OPERATIONS[name], mode(rounding), *[*values, "0"][:3]])
    result = flushed(f"compute_f32({arguments})", flushes)
    return op.result(f"saturate_f32({result})" if saturates else result)


@rules.add(rf"D(ADD|MUL|FMA){ROUNDING}")
def compute_f64(op: Instruction, name: str, rounding: str) -> str:
    values = [op.float_bits(k, 64) for k in range(1, len(op.operands))]
    arguments = ", ".join([OPERATIONS[name], mode(rounding), *[*values, "0"][:3]])
    return op.result(f"compute_f64({arguments})", 64)


@rules.add(rf"MUFU\.({'|'.join(SPECIAL_FUNCTIONS)})")
def special_function(op: Instruction, name: str) -> str:
    """The hardware's result is a bit or two off, which the code around it must correct."""
    value = f"flush_f32({op.float_bits(1)})"
    return op.result(
        f"flush_f32(compute_f32({SPECIAL_FUNCTIONS[name]}, TO_NEAREST, {value}, 0, 0))"
    )


@rules.add(r"MUFU\.(RCP|RSQ)64H")
def special_function_of_upper_half(op: Instruction, name: str) -> str:
    value = f"(uint64_t){op.float_bits(1)} << 32"
    return op.result(f"compute_f64({SPECIAL_FUNCTIONS[name]}, TO_NEAREST, {value}, 0, 0) >> 32")


@rules.add(r"FCHK")
def needs_slow_division(op: Instruction) -> str:
    """The true limits are not published. Within 2^-60 to 2^60, the fast path is always right."""
    outside = [f"({op.float_bits(k)} >> 23 & 0xff) - (127U - 60) > 120" for k in (1, 2)]
    return set_predicate(op.operands[0], " || ".join(outside))


def float_comparison(op: Instruction, first: int, relation: str, flushes: str) -> str:
    a, b = (f"VALUE_F32({flushed(op.float_bits(k), flushes)})" for k in (first, first + 1))
    return float_relation(relation.lower(), a, b)


@rules.add(rf"FSETP\.{RELATION}(\.FTZ)?\.(AND|OR|XOR)")
def compare_f32(op: Instruction, relation: str, flushes: str, connective: str) -> str:
    return set_both(op, float_comparison(op, 2, relation, flushes), connective)


@rules.add(rf"FSET\.BF\.{RELATION}(\.FTZ)?\.AND")
def compare_to_one_or_zero(op: Instruction, relation: str, flushes: str) -> str:
    holds = f"{float_comparison(op, 1, relation, flushes)} && {predicate(op.operands[3])}"
    return op.result(f"{holds} ? 0x3f800000 : 0")


@rules.add(rf"DSETP\.{RELATION}\.(AND|OR|XOR)")
def compare_f64(op: Instruction, relation: str, connective: str) -> str:
    a, b = (f"VALUE_F64({op.float_bits(k, 64)})" for k in (2, 3))
    return set_both(op, float_relation(relation.lower(), a, b), connective)


@rules.add(r"FSEL")
def select(op: Instruction) -> str:
    return op.result(f"{predicate(op.operands[3])} ? {op.float_bits(1)} : {op.float_bits(2)}")


@rules.add(r"FMNMX(\.FTZ)?(\.NAN)?")
def extreme(op: Instruction, flushes: str, nan_wins: str) -> str:
    a, b = (flushed(op.float_bits(k), flushes) for k in (1, 2))
    least = predicate(op.operands[3])
    return op.result(f"float_extreme(FORMAT_F32, {a}, {b}, {least}, {bool(nan_wins):d})")


def halves(operand: str) -> list[str]:
    """The lower and upper 16 bits of a source. A suffix such as .H0_H0 chooses them."""
    name, _, choice = operand.partition(".")
    if "|" in name or name.startswith("-"):
        raise Failure(f"unknown operand {operand}")
    upper, lower = (int(half[1]) for half in (choice or "H1_H0").split("_"))
    return [f"(uint16_t)({integer(name)} >> {16 * half})" for half in (lower, upper)]


@rules.add(r"HMNMX2(\.BF16_V2)?(\.NAN)?")
def extreme_of_pairs(op: Instruction, brain: str, nan_wins: str) -> str:
    _, first, *second, least = op.operands
    if len(second) == 2:  # two numbers
        others = [str(op.immediate & 0xFFFF), str(op.immediate >> 16)]
    else:
        others = halves(second[0])
    kind = "FORMAT_BF16" if brain else "FORMAT_F16"
    low, high = (
        f"float_extreme({kind}, {a}, {b}, {predicate(least)}, {bool(nan_wins):d})"
        for a, b in zip(halves(first), others, strict=True)
    )
    return op.result(f"{high} << 16 | {low}")


@rules.add(r"HFMA2(?:\.MMA)?")
def load_number(op: Instruction) -> str:
    """The compiler loads a number as -0 x 0 + two halves, to spread work over the units."""
    if op.operands[1:3] != ["-RZ", "RZ"] or len(op.operands) != 5:
        raise Failure("arithmetic on halves")
    return op.result(f"{op.immediate}U")


@rules.add(r"HADD2\.F32")
def widen_half(op: Instruction) -> str:
    if op.operands[1] != "-RZ":
        raise Failure("arithmetic on halves")
    half = halves(op.operands[2])[0]
    return op.result(f"convert_float(FORMAT_F32, FORMAT_F16, {half}, TO_NEAREST, false)")


@rules.add(rf"F2F\.(B?F16|F32|F64)\.(F32|F64){ROUNDING}")
def convert(op: Instruction, to: str, source: str, rounding: str) -> str:
    value = op.float_bits(1, register_bits(source))
    result = f"convert_float(FORMAT_{to}, FORMAT_{source}, {value}, {mode(rounding)}, false)"
    return op.result(result, register_bits(to))


@rules.add(rf"F2FP(\.SATFINITE)?\.(B?F16|E4M3|E5M2)\.F32\.PACK_AB(_MERGE_C)?{ROUNDING}")
def convert_two(op: Instruction, finite: str, to: str, merges: str, rounding: str) -> str:
    """Two bytes fill only the lower half. The upper one comes from the third source."""
    high, low = (
        f"convert_float(FORMAT_{to}, FORMAT_F32, {op.float_bits(k)}, {mode(rounding)},"
        f" {bool(finite):d})"
        for k in (1, 2)
    )
    if merges:
        return op.result(f"{halves(op.operands[3])[0]} << 16 | {high} << 8 | {low}")
    return op.result(f"{high} << 16 | {low}")


@rules.add(rf"I2FP?(?:\.(F32|F64))?(?:\.([US])(8|16|32|64))?{ROUNDING}")
def from_integer(op: Instruction, to: str, sign: str, bits: str, rounding: str) -> str:
    kind = integer_type(int(bits or 32), signed=sign != "U")
    value = f"({kind}){integer(op.operands[1], register_bits(bits))}"
    result = f"float_from_integer(FORMAT_{to or 'F32'}, {value}, {mode(rounding)})"
    return op.result(result, register_bits(to))


@rules.add(rf"F2I(\.FTZ)?(?:\.([US])(8|16|32|64))?(?:\.(F64))?{INTEGER_ROUNDING}(?:\.NTZ)?")
def to_integer(op: Instruction, flushes: str, sign: str, bits: str, source: str, way: str) -> str:
    value = flushed(op.float_bits(1, register_bits(source)), flushes)
    arguments = f"FORMAT_{source or 'F32'}, {value}, {INTEGER_ROUNDINGS[way]}"
    result = f"integer_from_float({arguments}, {bits or 32}, {sign != 'U':d})"
    return op.result(result, register_bits(bits))


@rules.add(rf"FRND(?:\.(F64))?{INTEGER_ROUNDING}")
def round_to_integer(op: Instruction, kind: str, way: str) -> str:
    value = op.float_bits(1, register_bits(kind))
    result = f"round_to_integer(FORMAT_{kind or 'F32'}, {value}, {INTEGER_ROUNDINGS[way]})"
    return op.result(result, register_bits(kind))
