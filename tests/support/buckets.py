"""S3 clients that know of nothing but one loopback endpoint, and S3's replies taken apart."""

import json
import os
import subprocess
from datetime import datetime, timedelta, timezone
from urllib.parse import quote, urlencode
from xml.etree import ElementTree

import boto3
import botocore
import pyarrow.fs
import pytest
import s3fs
from botocore.auth import S3SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.config import Config
from botocore.credentials import Credentials
from harness import TIMEOUT

ACCESS_KEY, REGION = "made-up", "us-east-1"
TOKEN = "a/secret+token=1"
ISOLATION = {
    "AWS_EC2_METADATA_DISABLED": "true",
    "AWS_CONFIG_FILE": os.devnull,
    "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
    "BOTO_CONFIG": os.devnull,
    "AWS_DEFAULT_REGION": REGION,
    "NO_PROXY": "*",
}
CHECKPOINT = {"tensors": {"a": {"shape": [300, 40]}, "b": {"shape": [7], "dtype": "int8"}}}


@pytest.fixture(scope="module", autouse=True)
def isolated():
    """A module that imports this hides the user's credentials, settings and proxies."""
    with pytest.MonkeyPatch.context() as patch:
        for name in list(os.environ):
            if name.startswith(("AWS_", "RCLONE_", "FSSPEC_")) or name.lower().endswith("_proxy"):
                patch.delenv(name)
        for name, value in ISOLATION.items():
            patch.setenv(name, value)
        yield


def endpoint(server):
    assert server.url.startswith("http://127.0.0.1:")
    return server.url + getattr(server, "s3_path", "/v1/s3")


# Each client is unsigned if `secret` is None.


def boto(server, secret=None, end="", signature="s3v4"):
    config = Config(
        signature_version=signature if secret else botocore.UNSIGNED,
        s3={"addressing_style": "path"},
        retries={"total_max_attempts": 1},
    )
    return boto3.client(
        "s3",
        endpoint_url=endpoint(server) + end,
        region_name=REGION,
        aws_access_key_id=ACCESS_KEY,
        aws_secret_access_key=secret or "unused",
        config=config,
    )


def fsspec_options(server, secret=None):
    keys = {"key": ACCESS_KEY, "secret": secret} if secret else {"anon": True}
    return {"endpoint_url": endpoint(server), "client_kwargs": {"region_name": REGION}, **keys}


def fsspec(server, secret=None):
    return s3fs.S3FileSystem(skip_instance_cache=True, **fsspec_options(server, secret))


def arrow(server, secret=None):
    keys = {"access_key": ACCESS_KEY, "secret_key": secret} if secret else {"anonymous": True}
    return pyarrow.fs.S3FileSystem(endpoint_override=endpoint(server), region=REGION, **keys)


def rclone(server, secret, provider, *arguments):
    """The remote is `well:`."""
    remote = {"TYPE": "s3", "PROVIDER": provider, "ENDPOINT": endpoint(server), "REGION": REGION}
    if secret:
        remote |= {"ACCESS_KEY_ID": ACCESS_KEY, "SECRET_ACCESS_KEY": secret}
    return subprocess.run(
        ["rclone", "--config=/dev/null", "--retries=1", "--low-level-retries=1", *arguments],
        env=os.environ | {f"RCLONE_CONFIG_WELL_{name}": value for name, value in remote.items()},
        capture_output=True,
        timeout=TIMEOUT,
    )


def sign(server, path, *lines, secret=TOKEN, key=ACCESS_KEY, region=REGION, minutes=0, omit=None):
    """The headers of a signed GET. `lines` are more of them, and `omit` names one not to sign."""

    class Signer(S3SigV4Auth):
        def _modify_request_before_signing(self, request):
            moment = datetime.now(timezone.utc) + timedelta(minutes=minutes)
            request.context["timestamp"] = f"{moment:%Y%m%dT%H%M%SZ}"
            super()._modify_request_before_signing(request)

        def headers_to_sign(self, request):
            headers = super().headers_to_sign(request)
            if omit:
                del headers[omit]
            return headers

    request = AWSRequest("GET", server.url + path)
    for name, value in lines:
        request.headers.add_header(name, value)
    Signer(Credentials(key, secret), "s3", region).add_auth(request)
    return request.headers


def write_recipe(folder, manifest, files=None):
    folder.mkdir(parents=True)
    (folder / "manifest.json").write_text(json.dumps(manifest))
    for name, content in (files or {}).items():
        (folder / name).write_bytes(content)


def dataset(samples, per_file=1, format="raw", **tensors):
    return {
        "dataset": {"samples": samples, "per_file": per_file, "format": format},
        "tensors": tensors or {"x": {"shape": [4]}},
    }


def target(bucket, key="", **parameters):
    """A parameter's underscores become hyphens."""
    query = urlencode({name.replace("_", "-"): value for name, value in parameters.items()})
    return f"/v1/s3/{quote(bucket)}{'/' * bool(key)}{quote(key)}{'?' * bool(query)}{query}"


def document(reply):
    """Without its namespace."""
    assert reply.headers["Content-Type"] == "application/xml"
    root = ElementTree.fromstring(reply.body)
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2]
    return root


def assert_error(reply, status, code, words=""):
    assert reply.status == status, reply.body
    error = document(reply)
    assert (error.tag, error.findtext("Code")) == ("Error", code), reply.body
    assert error.findtext("Message") and words in error.findtext("Message"), reply.body
