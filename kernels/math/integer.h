/* Wide products, and remainders without a division. */
#pragma once

LANE_FN vu32 mul_high32(vu32 x, uint32_t n)
{
    vu32 high, low;
    mul_halves(x, n, &high, &low);
    return swap_lanes(high);
}

/* The high half of x n + carry. */
LANE_FN vu64 mul_high64(vu64 x, uint64_t n, vu64 carry)
{
    const uint32_t n0 = (uint32_t)n, n1 = (uint32_t)(n >> 32);
    vu64 bottom = mul_wide(x, n0) + (carry & 0xffffffffU);
    vu64 cross = mul_wide(x >> 32, n0) + (bottom >> 32) + (carry >> 32);
    vu64 other = mul_wide(x, n1) + (cross & 0xffffffffU);
    return mul_wide(x >> 32, n1) + (cross >> 32) + (other >> 32);
}

/* x mod n, given inverse = the greatest word / n. Barrett's quotient is short by at most 1. */
LANE_FN vu32 remainder32(vu32 x, uint32_t n, uint32_t inverse)
{
    vu32 rest = x - mul_high32(x, inverse) * n;
    return select_u32(rest < n, rest, rest - n);
}

LANE_FN vu64 remainder64(vu64 x, uint64_t n, uint64_t inverse)
{
    vu64 rest = x - mul_high64(x, inverse, splat_u64(0)) * n;
    return select_u64(rest < n, rest, rest - n);
}

LANE_FN vu64 swap_halves(vu64 x)
{
    return x << 32 | x >> 32;
}
