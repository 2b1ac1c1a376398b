"""S3's listings, against a model that sorts and filters every key."""

import random
from urllib.parse import unquote_to_bytes

import pytest
from buckets import CHECKPOINT, assert_error, dataset, document, target, write_recipe
from harness import Daemon

rng = random.Random(1)
NAMES = {"n" + "".join(rng.choices("ab-. &<+%é😀", k=rng.randrange(6))) for _ in range(150)}
KEYS = {
    "names": sorted(name.encode() for name in [*NAMES, "model.safetensors"]),
    "nested": [
        b"%03d/%03d.%b.bin" % (*divmod(k, 1000), f) for k in range(2003) for f in (b"x", b"y")
    ],
}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    root = tmp_path_factory.mktemp("listings")
    write_recipe(root / "names", CHECKPOINT, dict.fromkeys(NAMES, b"1"))
    write_recipe(root / "nested", dataset(2003, x={"shape": [4]}, y={"shape": []}))
    write_recipe(root / "billion", dataset(10**9))
    write_recipe(root / "<&>", CHECKPOINT, {"aé": b""})
    with Daemon("--device", "cpu", "--manifests", root) as running:
        yield running


def model(keys, prefix, delimiter, after):
    """Each entry is a name, and whether it is a common prefix."""
    entries = set()
    for key in keys:
        if key.startswith(prefix):
            at = key.find(delimiter, len(prefix)) if delimiter else -1
            entries.add((key, False) if at < 0 else (key[: at + len(delimiter)], True))
    return sorted(entry for entry in entries if entry[0] > after)


def page(server, bucket, **parameters):
    reply = server.request("GET", target(bucket, **parameters))
    assert reply.status == 200, reply.body
    return document(reply)


def names(listing, path):
    decode = unquote_to_bytes if listing.findtext("EncodingType") == "url" else str.encode
    return [decode(element.text or "") for element in listing.findall(path)]


def entries(listing):
    keys, prefixes = names(listing, "Contents/Key"), names(listing, "CommonPrefixes/Prefix")
    assert keys == sorted(keys) and prefixes == sorted(prefixes)
    return sorted([(key, False) for key in keys] + [(prefix, True) for prefix in prefixes])


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize("bucket", KEYS)
def test_random_listings_agree_with_the_model(server, bucket, version):
    def piece(start, most):
        """Of a key. Only an encoded listing can cut a character in two."""
        key = rng.choice(KEYS[bucket])
        first = rng.randrange(len(key)) if start is None else start
        cut = key[first : first + rng.randrange(most + 1)]
        return cut if is_encoded else cut.decode(errors="ignore").encode()

    rng, truncated = random.Random(version), 0
    for _ in range(120):
        is_encoded = rng.random() < 0.5
        prefix, after = piece(0, rng.choice([1, 7])), piece(0, rng.choice([0, 14]))
        delimiter = rng.choice([b"/", piece(None, 1), piece(None, 3)])
        want = model(KEYS[bucket], prefix, delimiter, after)
        size = rng.choice([1, 2, 7, 40, max(1, min(len(want), 100))])
        asked = {"prefix": prefix, "delimiter": delimiter, "max_keys": size}
        asked |= {"encoding_type": "url"} if is_encoded else {}
        asked |= {"list_type": 2, "start_after": after} if version == 2 else {"marker": after}
        for _ in range(4):
            listing = page(server, bucket, **asked)
            assert entries(listing) == want[:size], asked
            assert names(listing, "Prefix") == [prefix]
            assert listing.findtext("KeyCount") == (str(len(want[:size])) if version == 2 else None)
            want = want[size:]
            assert listing.findtext("IsTruncated") == ("true" if want else "false"), asked
            if not want:
                break
            truncated += 1
            if version == 2:
                asked["continuation_token"] = listing.findtext("NextContinuationToken")
            else:
                (asked["marker"],) = names(listing, "NextMarker")
    assert truncated > 30


def test_the_far_end_of_a_billion_files(server):
    top = page(server, "billion", list_type=2, delimiter="/")
    assert names(top, "CommonPrefixes/Prefix") == [b"%03d/" % k for k in range(1000)]
    assert top.findtext("IsTruncated") == "false"
    last = page(server, "billion", list_type=2, start_after="999/998/999.x.bin")
    assert names(last, "Contents/Key") == [b"999/999/%03d.x.bin" % k for k in range(1000)]
    assert last.findtext("IsTruncated") == "false"
    assert len({entry.text for entry in last.findall("Contents/ETag")}) == 1000
    assert len(server.request("GET", "/v1/s3/billion/999/999/999.x.bin").content) == 16
    # No key has this delimiter, or this prefix, and neither is looked for in every key.
    assert len(entries(page(server, "billion", delimiter="none"))) == 1000
    assert not entries(page(server, "billion", prefix="500/500/500.x.bin/"))
    for folder in "999", "999/", "999/999/":
        assert server.request("HEAD", f"/v1/s3/billion/{folder}").status == 404


@pytest.mark.parametrize(("asked", "count"), [("", 1000), (1001, 1000), (10**30, 1000), (0, 0)])
def test_max_keys(server, asked, count):
    listing = page(server, "nested", list_type=2, max_keys=asked)
    assert len(entries(listing)) == int(listing.findtext("KeyCount")) == count
    assert listing.findtext("IsTruncated") == ("true" if count else "false")


@pytest.mark.parametrize(
    "query",
    [
        "max-keys=-1",
        "max-keys=1.5",
        "list-type=3",
        "encoding-type=base64",
        "continuation-token=xyz&list-type=2",
        "continuation-token=00&list-type=2",
        f"continuation-token={'61' * 1024}&list-type=2",
        "prefix=a&prefix=b",
    ],
    ids=lambda query: query[:30],
)
def test_a_bad_parameter_is_named(server, query):
    reply = server.request("GET", f"/v1/s3/names?{query}")
    assert_error(reply, 400, "InvalidArgument", query.split("=")[0])


def test_echoes_stay_text(server):
    sent = b"</Prefix>]]>&amp;\r\n\t\x01\xff\xc3\xef\xbf\xbf\xed\xa0\x80\xc3\xa9 +"
    asked = {"prefix": sent, "delimiter": sent, "marker": sent}
    plain, encoded = page(server, "<&>", **asked), page(server, "<&>", **asked, encoding_type="url")
    assert plain.findtext("Name") == "<&>"
    for tag in "Prefix", "Delimiter", "Marker":
        assert plain.findtext(tag) == "</Prefix>]]>&amp;\r\n\t" + "�" * 9 + "é +"
        assert names(encoded, tag) == [sent] and "+" not in encoded.findtext(tag)


def test_a_marker_that_xml_cannot_hold_is_not_sent_altered(server):
    asked = target("<&>", delimiter=b"\xc3", max_keys=1)  # which cuts the first name in its é
    assert_error(server.request("GET", asked), 400, "InvalidArgument", "encoding-type=url")


def test_pages_of_buckets(server):
    first = page(server, "", max_buckets=3)
    rest = page(server, "", max_buckets=3, continuation_token=first.findtext("ContinuationToken"))
    assert names(first, "Buckets/Bucket/Name") == [b"<&>", b"billion", b"names"]
    assert names(rest, "Buckets/Bucket/Name") == [b"nested"]
    assert rest.find("ContinuationToken") is None
    assert names(page(server, "", prefix="na"), "Buckets/Bucket/Name") == [b"names"]
