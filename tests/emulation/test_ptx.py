"""PTX's rules at the edges where C's differ, or where C has none."""

import pytest

from snippets import run_lines

NAN, ONE, MINUS_ZERO = "0f7FC00000", "0f3F800000", "0f80000000"
TINY = "0f30800000"  # 2^-30

# Each leaves its answer in %r.
CASES = {
    "shl.b32 %r, 1, 32;": 0,
    "shr.u32 %r, -1, 300;": 0,
    "shr.s32 %r, -8, 33;": 0xFFFFFFFF,
    "shl.b64 %d, 1, 64; cvt.u32.u64 %r, %d;": 0,
    "shf.l.wrap.b32 %r, 0x80000000, 1, 33;": 3,
    "shf.l.clamp.b32 %r, 5, 9, 33;": 5,
    "mul.hi.s32 %r, -2, 3;": 0xFFFFFFFF,
    "mul.hi.u64 %d, -1, 5; cvt.u32.u64 %r, %d;": 4,
    "mad.wide.s32 %d, -1, 1, 0; mov.b64 {_, %r}, %d;": 0xFFFFFFFF,
    "add.cc.u32 %r, -1, 1; addc.u32 %r, 5, 0;": 6,
    "sub.cc.u32 %r, 0, 1; subc.u32 %r, 5, 0;": 4,
    "mad.lo.cc.u32 %r, -1, 1, 1; madc.hi.u32 %r, -1, 2, 3;": 5,
    "div.s32 %r, -7, 2;": 0xFFFFFFFD,
    "min.s32 %r, -1, 1;": 0xFFFFFFFF,
    "min.u32 %r, -1, 1;": 1,
    "bfe.s32 %r, 0x80, 4, 4;": 0xFFFFFFF8,
    "bfe.u32 %r, -1, 28, 8;": 0xF,
    "bfi.b32 %r, 0xff, 1, 28, 8;": 0xF0000001,
    "bfind.u32 %r, 0;": 0xFFFFFFFF,
    "clz.b32 %r, 0;": 32,
    "lop3.b32 %r, 0xf0, 0xcc, 0xaa, 0x6b; and.b32 %r, %r, 255;": 0x6B,
    "prmt.b32 %r, 0x44332281, 0x88776655, 0x8740;": 0xFF885581,
    "cvt.s32.s8 %r, 0x180;": 0xFFFFFF80,
    "cvt.sat.u8.s32 %r, -5;": 0,
    "cvt.sat.s8.s32 %r, 500;": 127,
    "cvt.rzi.s32.f32 %r, 0f7F000000;": 0x7FFFFFFF,
    "cvt.rzi.u32.f32 %r, 0fBF800000;": 0,
    f"cvt.rzi.s32.f32 %r, {NAN};": 0,
    "cvt.rni.s32.f32 %r, 0f40200000;": 2,
    "cvt.rzi.f32.f32 %r, 0fBF000000;": 0x80000000,
    "cvt.rn.f32.u32 %r, 16777217;": 0x4B800000,
    "cvt.rp.f32.u32 %r, 16777217;": 0x4B800001,
    "cvt.rz.f32.f64 %r, 0d7FE0000000000000;": 0x7F7FFFFF,
    f"min.f32 %r, 0f00000000, {MINUS_ZERO};": 0x80000000,
    f"max.f32 %r, {MINUS_ZERO}, 0f00000000;": 0,
    f"max.f32 %r, {NAN}, {ONE};": 0x3F800000,
    f"max.NaN.f32 %r, {NAN}, {ONE};": 0x7FFFFFFF,
    "min.bf16x2 %r, 0x3f80bf80, 0x40000000;": 0x3F80BF80,
    f"add.rp.f32 %r, {ONE}, {TINY};": 0x3F800001,
    f"sub.rz.f32 %r, {ONE}, {TINY};": 0x3F7FFFFF,
    f"add.rn.sat.f32 %r, {ONE}, {ONE};": 0x3F800000,
    "fma.rn.f32 %r, 0f3F800001, 0f3F7FFFFE, 0fBF800000;": 0xA8800000,
    "mul.rn.f32 %r, 0f00000003, 0f3F000000;": 2,
    f"setp.ne.f32 %p1, {NAN}, {ONE}; selp.u32 %r, 1, 0, %p1;": 0,
    f"setp.ltu.f32 %p1, {NAN}, {ONE}; selp.u32 %r, 1, 0, %p1;": 1,
    "mov.pred %p0, 0; setp.lo.and.u32 %p1|%p2, 2, 1, !%p0; selp.u32 %r, 1, 0, %p2;": 1,
    "ld.const.u32 %r, [table+4];": 7,
    "st.u64 [%out], -1; atom.global.add.u64 %d, [%out], 3; ld.u32 %r, [%out];": 2,
    "st.u64 [%out], -1; atom.global.min.u64 %d, [%out], 3; ld.u32 %r, [%out];": 3,
    ".local .align 4 .b8 depot[4]; st.local.u32 [depot], 255; ld.local.s8 %r, [depot];": 0xFFFFFFFF,
}


@pytest.mark.parametrize(("lines", "expected"), CASES.items())
def test_edge(lines, expected, tmp_path):
    output, _ = run_lines(f"{lines} st.global.u32 [%out], %r;", tmp_path, 8)
    assert int.from_bytes(output[:4], "little") == expected


def test_every_issued_instruction_counts(tmp_path):
    lines = """
        mov.u32 %r, 5;
    again:
        sub.u32 %r, %r, 1;
        setp.eq.u32 %p1, %r, 0;
        @!%p1 bra again;
        @%p1 bra done;
        trap;
    done:"""
    _, executed = run_lines(lines, tmp_path)
    assert executed == 2 + 5 * 3 + 2
