"""The project's protobuf messages, as Google's compiler and runtime understand them."""

import subprocess
import tempfile

from google.protobuf import descriptor_pb2, message_factory
from harness import ROOT


def _compile():
    with tempfile.NamedTemporaryFile() as out:
        command = ["protoc", f"--descriptor_set_out={out.name}", "tensorwell.proto"]
        subprocess.run(command, cwd=ROOT / "proto", check=True)
        return message_factory.GetMessages(
            descriptor_pb2.FileDescriptorSet.FromString(out.read()).file
        )


_CLASSES = _compile()
TensorRequest = _CLASSES["tensorwell.v1.TensorRequest"]
Tensor = _CLASSES["tensorwell.v1.Tensor"]
Problem = _CLASSES["tensorwell.v1.Problem"]
BufferRequest = _CLASSES["tensorwell.v1.BufferRequest"]
BufferReply = _CLASSES["tensorwell.v1.BufferReply"]
CheckpointTable = _CLASSES["tensorwell.v1.CheckpointTable"]


def request_message(spec):
    """Each number goes in its own field if that holds it exactly, and else in the _text twin."""
    fields = {}
    for key, value in spec.items():
        if f"{key}_text" not in TensorRequest.DESCRIPTOR.fields_by_name or isinstance(value, float):
            fits = True
        elif key in ("seed", "stream"):
            fits = isinstance(value, int) and value >= 0
        else:
            fits = isinstance(value, int) and abs(value) < 2**53
        fields |= {key: value} if fits else {f"{key}_text": str(value)}
    return TensorRequest(**fields)
