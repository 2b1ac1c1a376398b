"""A machine instruction, and its operands as C.

NVIDIA does not document what these instructions do. The rules say what their use in compiled code
implies, and a count is only reported when the bytes that came with it are right.
"""

from __future__ import annotations

import re
from dataclasses import dataclass

from emulate.errors import Failure
from emulate.rules import Rules

REGISTER = re.compile(r"(U?R)(\d+)")
PREDICATE = re.compile(r"(!?)(U?P[0-6T])")
CONSTANT = re.compile(r"c\[0x0\]\[(.+)\]")
INTEGER = re.compile(r"-?0x[0-9a-f]+")
FLOAT_NUMBER = re.compile(r"[-+]?(\d[\d.e+-]*|INF|[QS]NAN)")
ZEROS = ("RZ", "URZ", "SRZ")


def register(name: str, offset: int = 0) -> str:
    """The register `offset` places after the one named."""
    if name in ZEROS:
        return "0U"
    if found := REGISTER.fullmatch(name):
        return f"{found[1]}{int(found[2]) + offset}"
    raise Failure(f"unknown operand {name}")


def word(operand: str, offset: int = 0) -> str:
    """32 bits of an operand that has no sign or bars before it, unless it is a number."""
    if INTEGER.fullmatch(operand):
        return f"{int(operand, 16) >> 32 * offset & 0xFFFFFFFF}U"
    if constant := CONSTANT.fullmatch(operand):
        return f"bank_word(thread, {sum_of(constant[1])} + {4 * offset})"
    return register(operand, offset)


def sum_of(terms: str) -> str:
    return " + ".join(word(term) for term in terms.split("+"))


def pair(operand: str) -> str:
    return f"((uint64_t){word(operand, 1)} << 32 | {word(operand)})"


def is_negated(operand: str) -> bool:
    return operand.startswith("-") and not INTEGER.fullmatch(operand)


def integer(operand: str, bits: int = 32) -> str:
    """An unsigned value of that width."""
    read = word if bits == 32 else pair
    if operand.startswith("~") or is_negated(operand):
        return f"({operand[0]}{read(operand[1:])})"
    return read(operand)


def addend(operand: str, bits: int = 32) -> str:
    """A term of a sum that has carries. -x is ~x + 1, which carries when x is 0."""
    wide = "uint64_t" if bits == 32 else "wide_unsigned"
    if is_negated(operand):
        return f"({wide}){integer('~' + operand[1:], bits)} + 1"
    return f"({wide}){integer(operand, bits)}"


def predicate(operand: str) -> str:
    if operand.endswith(".SIGN"):
        return f"({word(operand.removesuffix('.SIGN'))} >> 31)"
    found = PREDICATE.fullmatch(operand)
    if not found:
        raise Failure(f"unknown predicate {operand}")
    return found[1] + ("1" if found[2].endswith("T") else found[2])


def set_predicate(operand: str, value: str) -> str:
    return "" if operand.endswith("T") else f"{operand} = {value};"


def set_register(operand: str, value: str, bits: int = 32) -> str:
    if operand in ZEROS:
        return ""
    if bits <= 32:
        return f"{register(operand)} = {value};"
    return (
        f"uint64_t both = {value}; {register(operand)} = both; {register(operand, 1)} = both >> 32;"
    )


@dataclass(frozen=True)
class Instruction:
    address: int
    guard: str  # a predicate; empty if it always runs
    opcode: str
    operands: list[str]
    immediate: int  # the 32 bits where a number is encoded; the listing rounds floats

    def result(self, value: str, bits: int = 32) -> str:
        return set_register(self.operands[0], value, bits)

    def split_carries(self) -> tuple[list[str], list[str], list[str]]:
        """After the destination come the predicates that it sets, values, and those it reads."""
        sets: list[str] = []
        values: list[str] = []
        reads: list[str] = []
        for operand in self.operands[1:]:
            if not PREDICATE.fullmatch(operand):
                values.append(operand)
            elif values:
                reads.append(operand)
            else:
                sets.append(operand)
        return sets, values, reads

    def float_bits(self, position: int, bits: int = 32) -> str:
        operand = self.operands[position]
        if FLOAT_NUMBER.fullmatch(operand):
            return f"{self.immediate << bits - 32}ULL"
        value = integer(operand.strip("-|"), bits)
        sign = 1 << bits - 1
        if "|" in operand:
            value = f"({value} & {sign - 1}U)"
        if operand.startswith("-"):
            value = f"({value} ^ {sign}U)"
        return value


rules: Rules[Instruction] = Rules()
