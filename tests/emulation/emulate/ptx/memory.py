"""Moves, loads and stores. An address is the host's own, except in shared memory."""

from __future__ import annotations

from emulate.csource import atomic_maximum, shared_word_at
from emulate.ptx.instruction import (
    SCALAR,
    Instruction,
    assign,
    c_type,
    elements,
    rules,
    value_of,
    width,
)

CACHE_HINTS = r"(?:\.(?:nc|ca|cg|cs|lu|cv|wb|wt|L[12]::\w+))*"


@rules.add(rf"mov\.({SCALAR})")
def move(op: Instruction, kind: str) -> str:
    """Either side may be a vector of narrower registers, the lowest first."""
    targets, sources = elements(op.operands[0]), elements(op.operands[1])
    bits = width(kind) // max(len(targets), len(sources))
    part = f"b{bits}"
    if len(targets) > 1:
        whole = op.read(1, kind)
        return "".join(assign(to, part, f"{whole} >> {k * bits}") for k, to in enumerate(targets))
    if len(sources) > 1:
        parts = [f"(uint64_t){value_of(name)} << {k * bits}" for k, name in enumerate(sources)]
        return op.write(kind, " | ".join(parts))
    return op.write(kind, value_of(sources[0]))


@rules.add(r"cvta(?:\.to)?\.(?:global|const|param|local)\.u64")
def change_space(op: Instruction) -> str:
    return op.write("u64", op.read(1, "u64"))


def address_of(operand: str) -> str:
    return " + ".join(value_of(term.strip()) for term in operand.strip("[]").split("+"))


def checked_access(operand: str, check: str, space: str, kind: str, count: int) -> str:
    """Declares `at`, which points to the first element."""
    address = address_of(operand)
    arguments = f"thread, (uint64_t)at, {count * width(kind) // 8}"
    if space == "local":
        check = "may_use_local"
        arguments += ", frame, sizeof frame"
    return f"{c_type(kind)} *at = (void *)({address}); if (!{check}({arguments})) return; "


@rules.add(rf"ld(?:\.(param|global|const|local))?{CACHE_HINTS}(?:\.v[24])?\.({SCALAR})")
def load(op: Instruction, space: str, kind: str) -> str:
    targets = elements(op.operands[0])
    check = "may_load_parameter" if space == "param" else "may_load"
    code = checked_access(op.operands[1], check, space, kind, len(targets))
    return code + "".join(assign(to, kind, f"at[{k}]") for k, to in enumerate(targets))


@rules.add(rf"st(?:\.(global|local))?{CACHE_HINTS}(?:\.v[24])?\.({SCALAR})")
def store(op: Instruction, space: str, kind: str) -> str:
    sources = elements(op.operands[1])
    code = checked_access(op.operands[0], "may_store", space, kind, len(sources))
    return code + "".join(f"at[{k}] = {value_of(name)};" for k, name in enumerate(sources))


def shared_word(operand: str) -> str:
    return shared_word_at(address_of(operand), "shared_bytes")


@rules.add(r"ld\.shared\.[bfu]32")
def load_shared(op: Instruction) -> str:
    return shared_word(op.operands[1]) + op.write("b32", "*at")


@rules.add(r"st\.shared\.[bfu]32")
def store_shared(op: Instruction) -> str:
    return shared_word(op.operands[0]) + f"*at = {op.read(1, 'b32')};"


@rules.add(r"atom\.shared\.max\.u32")
def raise_shared(op: Instruction) -> str:
    code = atomic_maximum(op.read(2, "u32"))
    return shared_word(op.operands[1]) + code + op.write("u32", "old")


@rules.add(r"atom\.global\.(add|min)\.u64")
def change_global(op: Instruction, operation: str) -> str:
    code = checked_access(op.operands[1], "may_store", "global", "u64", 1)
    code += f"uint64_t old = *at, value = {op.read(2, 'u64')}; "
    code += "*at = old + value;" if operation == "add" else "if (value < old) *at = value;"
    return code + op.write("u64", "old")
