"""What `quant` and float4 accept, refuse and describe."""

import numpy as np
import pytest
import reference_quant

FLOAT4 = "dtype=float4_e2m1fn_x2"


@pytest.mark.parametrize(
    "spec, dtype, shape",
    [
        ("shape=5,64&quant=mxfp4", "float4_e2m1fn_x2", "5,32"),
        ("shape=5,64&quant=mxfp4&part=scales", "float8_e8m0fnu", "5,2"),
        ("shape=129,160&quant=mxfp8&part=swizzled_scales", "float8_e8m0fnu", "2048"),
        ("shape=2,3,129,160&quant=mxfp8&part=swizzled_scales", "float8_e8m0fnu", "12288"),
        ("shape=0,3,32&quant=nvfp4&part=swizzled_scales", "float8_e4m3fn", "0"),
        ("shape=3,7&dtype=bf16&quant=int8&scale_dtype=float32&part=scales", "float32", "3,1"),
        ("shape=3,7&dtype=bf16&quant=fp8&scale_rounding=ceil&part=scales", "bfloat16", "1,1"),
        ("shape=64&quant=mxfp8", "float8_e4m3fn", "64"),
        ("shape=64&quant=nvfp4&part=scales", "float8_e4m3fn", "4"),
        ("shape=2,576,2048&quant=fp8&part=scales", "float32", "2,5,16"),
        ("shape=3,7&dtype=bf16&quant=int8", "int8", "3,7"),
        ("shape=3,7&dtype=bf16&quant=int8&part=scales", "bfloat16", "3,1"),
        ("shape=3,7&dtype=f16&quant=int8&part=dequantized", "float32", "3,7"),
        ("shape=3,256&quant=int4&slice=1,::4&order=F", "uint8", "32"),
        ("dist=range&stop=64&quant=mxfp4", "float4_e2m1fn_x2", "32"),
        ("shape=0,32&quant=mxfp4&part=swizzled_scales", "float8_e8m0fnu", "0"),
        ("shape=4,0&quant=int8&part=scales", "float32", "4,0"),
        ("shape=4,0&quant=int4", "uint8", "4,0"),
        ("shape=4&quant=none", "float32", "4"),
        ("shape=32&dist=truncated_normal&low=0&quant=mxfp8", "float8_e4m3fn", "32"),
        (f"shape=3,5&{FLOAT4}", "float4_e2m1fn_x2", "3,5"),
        (f"shape=3,0&{FLOAT4}", "float4_e2m1fn_x2", "3,0"),
        (f"dist=range&stop=6&{FLOAT4}", "float4_e2m1fn_x2", "3"),
        (f"shape=2,3&dist=range&stop=6&step=0.5&{FLOAT4}", "float4_e2m1fn_x2", "2,3"),
    ],
)
def test_the_dtype_and_shape_are_those_of_the_part(daemon, spec, dtype, shape):
    reply = daemon.get(spec)
    assert reply.status == 200, reply.body
    assert (reply.headers["Tensor-Dtype"], reply.headers["Tensor-Shape"]) == (dtype, shape)
    again = daemon.request("GET", reply.headers["Content-Location"])
    assert again.content == reply.content
    assert again.headers["Content-Location"] == reply.headers["Content-Location"]


@pytest.mark.parametrize(
    "spec, defaults",
    [
        ("quant=nvfp4", "part=values&global_scale=1"),
        ("quant=fp8", "block=128x128"),
        ("quant=mxfp4", "scale_rounding=floor"),
        ("quant=fp8&dtype=bf16", "scale_rounding=nearest&scale_dtype=source"),
        ("quant=int8", "scale_dtype=float32"),
        ("quant=int8", "scale_dtype=torch.float32"),
        ("quant=int8&dtype=bf16", "scale_dtype=torch.bfloat16"),
        ("quant=int4&dtype=float16", "scale_dtype=fp16"),
        ("quant=int8", "block=row"),
        ("quant=int4", "block=1x128"),
    ],
)
def test_defaults_give_the_same_url(daemon, spec, defaults):
    short = f"shape=2,128&{spec}"
    assert daemon.canonical_url(short) == daemon.canonical_url(f"{short}&{defaults}")


@pytest.mark.parametrize(
    "spec, key, words",
    [
        ("shape=32&part=scales", "part", "add quant"),
        ("shape=32&block=row", "block", "add quant"),
        ("shape=32&quant=none&global_scale=2", "global_scale", "add quant"),
        ("shape=32&scale_rounding=ceil", "scale_rounding", "add quant, as in quant=fp8"),
        ("shape=32&scale_dtype=float32", "scale_dtype", "add quant, as in quant=fp8"),
        ("shape=32&quant=nvfp4&scale_rounding=ceil", "scale_rounding", "leave it out for nvfp4"),
        ("shape=32&quant=int8&scale_rounding=nearest", "scale_rounding", "mxfp8 and fp8"),
        ("shape=32&quant=fp8&scale_rounding=floor", "scale_rounding", "nearest or ceil"),
        ("shape=32&quant=mxfp8&scale_rounding=nearest", "scale_rounding", "floor or ceil"),
        ("shape=32&quant=mxfp8&scale_rounding=up", "scale_rounding", "ceil"),
        ("shape=32&quant=mxfp8&scale_dtype=float32", "scale_dtype", "are float8_e8m0fnu"),
        ("shape=32&quant=nvfp4&scale_dtype=source", "scale_dtype", "are float8_e4m3fn"),
        ("shape=32&quant=fp8&scale_dtype=float64", "scale_dtype", "source, float32"),
        ("shape=32&quant=fp8&scale_dtype=half", "scale_dtype", "need dtype=float16, not float32"),
        ("shape=32&quant=fp8&dtype=f16&scale_dtype=bf16", "scale_dtype", "use source or float32"),
        ("shape=32&quant=mxfp4&block=1x32", "block", "leave it out"),
        ("shape=32&quant=fp8&global_scale=2", "global_scale", "nvfp4"),
        ("shape=32&quant=mxfp4&global_scale=auto", "global_scale", "nvfp4"),
        ("shape=32&quant=nvfp4&global_scale=best", "global_scale", "nor auto"),
        ("shape=32&quant=nvfp4&global_scale=0", "global_scale", "must be from"),
        ("shape=32&quant=nvfp4&global_scale=1e-40", "global_scale", "must be from"),
        ("shape=32&quant=nvfp4&global_scale=1e39", "global_scale", "must be from"),
        ("shape=32&quant=nvfp4&global_scale=nan", "global_scale", "must be from"),
        ("shape=32&quant=mxfp4&generator=jax", "quant", "philox"),
        ("shape=32&quant=mxfp4&dtype=float64", "dtype", "not float64"),
        (f"shape=32&quant=mxfp4&{FLOAT4}", "dtype", "before they are quantised"),
        ("shape=32&quant=mxfp4&dist=bits", "dist", "NaN"),
        ("shape=32&quant=mxfp4&dist=constant&value=nan", "value", "finite"),
        ("shape=32&quant=mxfp4&dist=constant&value=-inf", "value", "finite"),
        ("shape=32&quant=mxfp4&dist=list&values=1,inf", "values", "finite"),
        ("shape=32&quant=mxfp4&specials=0,nan", "specials", "finite"),
        ("shape=&quant=fp8", "shape", "at least one axis"),
        ("quant=fp8", "shape", "required"),
        ("shape=48&quant=mxfp8", "shape", "multiple of 32"),
        ("shape=24&quant=nvfp4", "shape", "multiple of 16"),
        ("shape=64&quant=int4", "shape", "multiple of 128"),
        ("shape=7&quant=int4&block=row", "shape", "even"),
        ("shape=32&quant=fp8&block=0x4", "block", "from 1 to 2^20"),
        ("shape=32&quant=fp8&block=1024x1025", "block", "from 1 to 2^20"),
        ("shape=32&quant=fp8&block=4294967296x4294967296", "block", "from 1 to 2^20"),
        ("shape=1048577&quant=int8", "block", "at most 2^20"),
        ("shape=4,32&quant=fp8&part=swizzled_scales", "part", "part=scales"),
        ("shape=32&quant=mxfp4&part=swizzled_scales", "part", "shape=1,32"),
        (f"shape={1 << 54},1,32&quant=mxfp4&part=swizzled_scales", "shape", "2^63"),
        (
            f"shape={1 << 61}&dtype=f16&quant=fp8&block=1x1&scale_dtype=f32&part=scales",
            "shape",
            "2^63",
        ),
        (f"shape=1,{1 << 61}&dtype=f16&quant=nvfp4&part=swizzled_scales", "shape", "2^63"),
        (f"shape={1 << 61}&dtype=f16&quant=nvfp4&part=dequantized", "shape", "2^63"),
        ("shape=4,64&quant=mxfp4&part=scales&slice=0,2", "slice", "extent is 2"),
        (f"shape=&{FLOAT4}", "shape", "last axis"),
        (f"shape=&{FLOAT4}&dist=bits", "shape", "last axis"),
        (f"shape={1 << 60}&{FLOAT4}", "shape", "2^60"),
        (f"shape=0,{1 << 62}&{FLOAT4}", "shape", "2^60"),
        (f"shape=4&{FLOAT4}&high=7", "high", "outside float4_e2m1fn_x2"),
        (f"shape=4&{FLOAT4}&dist=constant&value=-6.5", "value", "outside float4_e2m1fn_x2"),
        (f"shape=4&{FLOAT4}&dist=constant&value=nan", "value", "has no NaN"),
        (f"shape=4&{FLOAT4}&dist=list&values=1,inf", "values", "has no infinity"),
        (f"shape=4&{FLOAT4}&dist=range", "step", "the value 7 is outside"),
        (f"shape=8,1&{FLOAT4}&dist=linear&delta_row=1", "delta_row", "the value 7 is outside"),
        (f"{FLOAT4}&dist=range&stop=5", "stop", "in pairs"),
        (f"shape=6&{FLOAT4}&dist=range&stop=6", "shape", "must hold 3 bytes"),
        (f"shape=2&{FLOAT4}&dist=range&stop=6", "shape", "must hold 3 bytes"),
    ],
)
def test_refusals_name_the_key_and_the_cause(daemon, spec, key, words):
    reply = daemon.get(spec)
    assert reply.status == 400
    assert reply.json()["detail"].startswith(f"{key}: ")
    assert words in reply.json()["detail"]


@pytest.mark.parametrize("quant", reference_quant.BLOCKS)
def test_zeros_have_a_scale_and_stay_zeros(daemon, quant):
    spec = {"shape": (32, 128), "dist": "constant", "quant": quant}
    assert (daemon.tensor(**spec, part="scales").astype(np.float64) > 0).all()
    assert daemon.get({**spec, "part": "dequantized"}).content == bytes(32 * 128 * 4)


def test_bits_of_float4_are_bytes(daemon):
    packed, plain = (f"shape=5,7&dist=bits&{dtype}" for dtype in (FLOAT4, "dtype=uint8"))
    assert daemon.get(packed).content == daemon.get(plain).content
