"""The page at /, in a real browser."""

import base64
import hashlib
import json
import os
import re
import sys
from collections import Counter
from urllib.parse import parse_qsl, quote

import installed
import numpy as np
import pytest
from browser import PLAIN_HOST
from checkpoints import need_generator
from harness import PYTHON_PACKAGE, TENSORWELL, Daemon, query
from proxy import CuttingProxy, Fault
from selenium.webdriver.common.keys import Keys
from sharing import eventually

slow = pytest.mark.slow

TOKEN = "a/secret+token='1'"
ODD_BUCKET = "<b>a&b #1?%41+é'"
ODD_FILES = ["<img src=x onerror=alert(1)>", "a\"b'c&amp;d#e?f%41 +g", "日本語.txt"]
CHECKPOINT = json.dumps({"tensors": {"a": {"shape": [30, 40]}}})


@pytest.fixture(scope="module")
def manifests(tmp_path_factory):
    root = tmp_path_factory.mktemp("manifests")
    dataset = {"samples": 1e9, "per_file": 1, "format": "tar"}
    fields = {"x": {"shape": [3]}}
    (root / "billion.json").write_text(json.dumps({"dataset": dataset, "tensors": fields}))
    (root / "huge.json").write_text(json.dumps({"tensors": {"a": {"shape": [2**30]}}}))
    (root / "broken.json").write_text('{"tensors": {"<i>a": {"shape": -1}}}')
    (root / ODD_BUCKET).mkdir()
    (root / ODD_BUCKET / "manifest.json").write_text(CHECKPOINT)
    for name in ODD_FILES:
        (root / ODD_BUCKET / name).write_text(name)
    (root / ODD_BUCKET / os.fsdecode(b"latin-\xe9")).write_text("not UTF-8")
    return root


@pytest.fixture(scope="module")
def served(manifests):
    with Daemon("--device", "cpu", "--manifests", manifests) as running:
        yield running


@pytest.fixture(scope="module")
def guarded(manifests, tmp_path_factory):
    file = tmp_path_factory.mktemp("secret") / "token"
    file.write_text(TOKEN)
    flags = "--manifests", manifests, "--token-file", file, "--log-requests"
    with Daemon("--device", "cpu", *flags) as running:
        yield running


def show(page, server, spec):
    fragment = "#tensor?" + (spec if isinstance(spec, str) else query(spec))
    if page.chromium.current_url.startswith(server.url + "/#") and page.fragment() != fragment:
        page.go(fragment)
    else:
        page.open(f"{server.url}/{fragment}")


def sign_in(page, url):
    page.open(url)
    if page.find("#token").is_displayed():
        page.type("#token", TOKEN + Keys.ENTER)


def test_its_policy_allows_only_its_own_script_and_style(daemon):
    reply = daemon.request("GET", "/?any=query")
    assert reply.headers["Content-Type"] == "text/html; charset=utf-8"
    assert reply.headers["X-Content-Type-Options"] == "nosniff"

    def source(tag):
        (text,) = re.findall(rf"<{tag}[^>]*>(.+)</{tag}>".encode(), reply.content, re.S)
        return f"'sha256-{base64.b64encode(hashlib.sha256(text).digest()).decode()}'"

    policy = reply.headers["Content-Security-Policy"]
    assert dict(rule.split(" ", 1) for rule in policy.split("; ")) == {
        "default-src": "'none'",
        "script-src": source("script"),
        "style-src": source("style"),
        "img-src": "data:",
        "connect-src": "'self'",
        "base-uri": "'none'",
        "form-action": "'none'",
        "frame-ancestors": "'none'",
        "require-trusted-types-for": "'script'",
        "trusted-types": "xml",
    }
    again = daemon.request("GET", "/", headers={"If-None-Match": reply.headers["ETag"]})
    assert (again.status, again.headers["Content-Security-Policy"]) == (304, policy)


@slow
def test_picking_a_tensor_and_sharing_its_link(page, daemon):
    page.open(daemon.url)
    assert page.text("#description") == "float32 [4096, 4096] 16,777,216 elements, 64 MiB as npy"
    page.choose("dist", "poisson")
    page.choose("dtype", "int16")
    page.type("#key-shape", "3x5")
    page.type("#key-rate", "7")
    page.type("#key-seed", "random")
    seed = int(page.find("#key-seed").get_property("value"))
    x = daemon.tensor(shape=[3, 5], dist="poisson", dtype="int16", rate=7, seed=seed)
    expected = [f"[{row}, {column}] = {value}" for (row, column), value in np.ndenumerate(x)]
    assert page.readings() == expected
    assert {int(label): n for label, n in page.bars() if n} == Counter(x.ravel().tolist())
    assert all(url.startswith(daemon.url + "/v1/") for url in page.requests())

    page.open(page.chromium.current_url)
    page.find("#heat-map").send_keys(Keys.DOWN, Keys.RIGHT, Keys.RIGHT, Keys.UP, Keys.UP, Keys.DOWN)
    assert page.text("#readout") == f"[1, 2] = {x[1, 2]}"
    assert page.readings() == expected
    page.click("#new-seed")
    assert f"seed={seed}&" not in page.fragment() and page.readings() != expected


@slow
def test_its_choices_are_the_daemons(page, daemon):
    info = daemon.request("GET", "/v1/info").json()
    for generator, dist in ("philox", "zipf"), ("philox", "normal"), ("torch-cuda", "uniform"):
        show(page, daemon, {"shape": 4, "generator": generator, "dist": dist})
        dists = info["generators"][generator]["distributions"]
        assert page.texts("#key-dist option") == ["default", *dists]
        assert page.texts("#key-dtype option") == ["default", *dists[dist]["dtypes"]]
        assert page.texts("#parameter-fields label") == dists[dist]["parameters"]
        assert page.texts("#overlay-fields label") == info["generators"][generator]["overlays"]


@slow
def test_every_distribution_draws_as_soon_as_it_is_picked(page, daemon):
    show(page, daemon, "shape=4,4")
    for dist in page.texts("#key-dist option")[1:]:
        page.choose("dist", dist)
        assert not any(page.texts("#spec .error")) and f"dist={dist}&" in page.snippet("curl")


@slow
def test_a_suggested_value_goes_with_its_distribution_but_a_typed_one_stays(page, daemon):
    show(page, daemon, "shape=4")
    page.choose("dist", "zipf")
    page.choose("dist", "uniform")
    assert page.fragment() == "#tensor?dist=uniform&shape=4"
    page.type("#key-high", "100")
    for dist in "zipf", "uniform":
        page.choose("dist", dist)
        assert page.fragment() == f"#tensor?dist={dist}&shape=4&high=100"


@slow
def test_a_key_rests_while_it_cannot_apply(page, daemon):
    need_generator(daemon, "curand-sobol32")
    show(page, daemon, "shape=32&seed=5&generator=philox")
    page.choose("generator", "curand-sobol32")
    assert page.fragment() == "#tensor?shape=32&generator=curand-sobol32"
    assert not page.find("#new-seed").is_enabled() and not any(page.texts("#spec .error"))
    page.choose("generator", "")
    assert page.fragment() == "#tensor?shape=32&seed=5"

    show(page, daemon, "shape=32&specials=0&special_rate=0.5&quant=int8&part=scales&block=row")
    page.type("#key-specials", "")
    for quant in "none", "":
        page.choose("quant", quant)
        assert page.text("#description").startswith("float32 [32]")
        assert not any(page.texts("#spec .error"))
    assert page.chromium.switch_to.active_element == page.find("#key-quant")

    show(page, daemon, "shape=32&part=scales")
    assert page.text("#key-further-error") == daemon.get("shape=32&part=scales").json()["detail"]


@slow
@pytest.mark.parametrize("keys", ["stream=5", "generator=jax"])
def test_a_name_that_only_labels_a_file(page, daemon, keys):
    show(page, daemon, f"shape=3&{keys}&name=label&format=safetensors")
    assert len(page.readings()) == 3
    assert "label" not in page.snippet("Python") + page.snippet("C")


@slow
def test_a_link_loses_no_key(page, daemon):
    link = "shape=2&shape=3&dist=randint&dtype=np.int8&max=9&low=2&name=a%0Ab%20%26"
    link += "&stream=4441905664113168461"  # that of the name
    show(page, daemon, link)
    assert sorted(parse_qsl(page.fragment().split("?")[1])) == sorted(parse_qsl(link))
    assert [int(r.split(" = ")[1]) for r in page.readings()] == list(daemon.get(link).array().flat)


@slow
@pytest.mark.parametrize(
    ("spec", "readings", "statistics"),
    [
        ("shape=&dist=constant&value=2.5", ["[] = 2.5"], {"min": "2.5", "stddev": "0"}),
        ("dist=range&stop=2&dtype=int8", ["[0] = 0", "[1] = 1"], {"mean": "0.5"}),
        ("dist=arange&stop=2&dtype=int8", ["[0] = 0", "[1] = 1"], {"mean": "0.5"}),
        ("shape=2&dist=list&values=1,0&dtype=bool", ["[0] = true", "[1] = false"], {"max": "1"}),
        ("shape=1&dist=constant&value=nan", ["[0] = nan"], {"NaN": "100%"}),
        (
            "shape=2&dist=list&values=-inf,3",
            ["[0] = -inf", "[1] = 3.0"],
            {"min": "3", "max": "3", "-inf": "50%"},
        ),
        ("shape=1&dist=constant&value=-2&dtype=complex64", ["[0] = -2.0 + 0.0i"], {"max": "2"}),
        (
            "shape=1&dist=list&values=-6,1.5&dtype=e2m1_x2",
            ["[0] low half = -6.0", "[0] high half = 1.5"],
            {"min": "-6", "max": "1.5"},
        ),
        (
            f"shape=2&dist=range&start={2**64 - 2}&dtype=uint64",
            [f"[0] = {2**64 - 2}", f"[1] = {2**64 - 1}"],
            {"min": str(2**64 - 2), "max": str(2**64 - 1), "stddev": "0.5"},
        ),
        (
            "shape=2&dist=list&values=-1.5e308,1.5e308&dtype=float64",
            ["[0] = -1.5e+308", "[1] = 1.5e+308"],
            {"mean": "0", "stddev": "1.5e308"},
        ),
        (
            "shape=9,9,1,2&dist=range&dtype=int16",
            ["[0, 0, 0, 0] = 0", "[0, 0, 0, 1] = 1"],
            {"max": "161"},
        ),
        (
            "shape=5,9&dist=range&dtype=int8&slice=-2,2::5",
            ["[0] = 29", "[1] = 34"],
            {"mean": "31.5"},
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_every_kind_of_value(page, daemon, spec, readings, statistics):
    show(page, daemon, spec)
    assert page.readings() == readings
    assert statistics.items() <= page.statistics().items()
    drawn = page.run("return document.getElementById('charts').innerHTML")
    assert not re.search(r'="[^"]*NaN|undefined|Infinity', drawn)


@slow
def test_an_empty_tensor(page, daemon):
    show(page, daemon, "shape=3,0")
    assert page.text("#no-values") == "It has no elements."
    assert not page.find("#charts").is_displayed()


@slow
@pytest.mark.parametrize(
    ("spec", "mean"),
    [
        ("shape=1e9,1e9&dist=normal&mean=3", 3),
        (f"shape={2**62 + 1}&dist=linspace&start=0&stop=1&dtype=e4m3", 0.5),
        ("shape=1e6,1e6&dist=identity", 0),
        ("shape=3e6,6e6&dist=list&values=0,0,3", 1),
        (f"shape={','.join(['3'] * 32)}", 0.5),
        ("shape=1e6,1e6&slice=5::7,-9999:&order=F", 0.5),
        ("shape=1e6,1e6&quant=fp8&part=dequantized", 0.5),
        ("shape=1e4,1e4&generator=torch-cpu", 0.5),
    ],
)
def test_a_huge_tensor_costs_a_corner_and_a_fair_sample(page, daemon, spec, mean):
    page.run("performance.clearResourceTimings()")
    show(page, daemon, spec)
    assert 1000 < sum(count for _, count in page.bars()) <= 32768
    assert float(page.statistics()["mean"]) == pytest.approx(mean, abs=0.03)
    sizes = page.run("return performance.getEntriesByType('resource').map((e) => e.transferSize)")
    assert 0 < sum(sizes) < 1 << 20


@slow
@pytest.mark.parametrize(
    ("keys", "cost"),
    [
        ("quant=int8&part=scales", 2**20),
        ("quant=fp8&block=1024x1024&part=scales", 2**20),
        ("quant=int8&block=65536x1", 2**16),
    ],
)
def test_large_blocks_get_a_smaller_sample(page, daemon, keys, cost):
    show(page, daemon, f"shape={2**20},{2**20}&{keys}")
    assert 32 <= len(page.readings()) <= 2**26 // cost == sum(count for _, count in page.bars())


@slow
def test_it_keeps_within_a_small_limit_on_replies(page):
    with Daemon("--device", "cpu", "--max-response-bytes", 50_000) as daemon:
        page.open(f"{daemon.url}/#tensor?shape=999,999&dist=normal&stddev=1e-200&dtype=complex128")
        assert page.text("#trouble") == ""
        assert len(page.readings()) > 500 and sum(count for _, count in page.bars()) > 500


@slow
def test_a_tensor_too_large_to_send_says_so(page, daemon):
    show(page, daemon, "shape=1e7,1e7")
    assert "--max-response-bytes" in page.text("#tensor-download")
    assert not page.find("#download").is_displayed()
    show(page, daemon, "shape=1e7,1e7&slice=0")
    assert page.text("#tensor-download") == "" and page.find("#download").is_displayed()


@slow
def test_errors_are_beside_their_fields(page, daemon):
    spec = {"shape": 4, "dist": "normal"}
    page.open(f"{daemon.url}/#tensor?{query(spec)}")
    for key, text, bad in [
        ("stddev", "-1", {"stddev": -1}),
        ("seed", "<b>x</b>", {"seed": "<b>x</b>"}),
        ("further", "colour=red", {"colour": "red"}),
    ]:
        if key == "further":
            page.click("details:last-child summary")
        page.type(f"#key-{key}", text)
        assert page.text(f"#key-{key}-error") == daemon.get(spec | bad).json()["detail"]
        assert page.find("[aria-invalid=true]") == page.find(f"#key-{key}")
        assert page.find("#result").get_property("inert")
        page.type(f"#key-{key}", "")
        assert not any(page.texts("#spec .error")) and not page.find("#result").get_property(
            "inert"
        )

    show(page, daemon, "shape=4&quant=mxfp4&dtype=int8&block=x")
    assert page.text("#key-block-error").startswith("block: ")
    doubtful = "shape=4&dist=normal&dtype=int32&stddev=0.02"
    show(page, daemon, doubtful)
    assert daemon.get(doubtful).headers["Tensor-Warning"] in page.text("#warnings")


@slow
def test_an_error_is_in_sight_from_the_end_of_the_form(page):
    def in_sight(selector):
        box = page.run("return arguments[0].getBoundingClientRect()", page.find(selector))
        return page.text(selector) if box["top"] >= 0 else None

    with Daemon("--device", "cpu") as daemon:
        page.open(f"{daemon.url}/#tensor?shape=32&dist=poisson&sparsity=0.5&quant=int8&slice=:")
        page.run("scrollTo(0, 1e4)")
        page.type("#key-further", "shape=x")
        assert in_sight("#key-shape-error") is None and in_sight("#fault").startswith("shape: ")
    page.type("#key-further", "")
    assert "does not answer" in in_sight("#trouble") and not page.text("#fault")


@slow
def test_a_late_reply_does_not_replace_a_newer_one(page, daemon):
    """The first replies are held back whole, so that ending their requests cannot stop them."""
    page.open(f"{daemon.url}/#tensor?shape=1")
    page.run("""
        const real = fetch;
        window.held = [];
        window.fetch = async (url, options) => {
            if (!url.includes("shape=2&format=json")) return real(url, options);
            const text = await (await real(url)).text();
            await new Promise((release) => held.push(release));
            return {ok: true, text: async () => text};
        }""")
    page.run("location.hash = '#tensor?shape=2'")
    eventually(lambda: page.run("return held.length"), 2)
    page.go("#tensor?shape=3")
    page.run("held.forEach((release) => release())")
    assert page.text("#description").startswith("float32 [3]") and len(page.readings()) == 3


AWKWARD = {
    "shape": "6,8",
    "dist": "normal",
    "dtype": "bfloat16",
    "stddev": "0.02",
    "seed": 2**64 - 1,
    "specials": "-0",
    "special_rate": "2e-1",
    "slice": "1:, ::2",
    "name": "a'b\"c\\d $HOME `id` !x ??/ */ %41&seed=1+é😀",
}


@slow
@pytest.mark.parametrize(
    ("server", "spec"),
    [
        ("served", AWKWARD),
        ("guarded", AWKWARD),
        ("served", {"shape": "", "dist": "poisson", "lambda": "3.5"}),
        ("served", {"shape": "1e1x0"}),
        ("served", {"dist": "range", "stop": "007"}),
    ],
)
def test_each_snippet_gives_the_same_bytes(page, daemon, request, server, spec, tmp_path):
    expected = daemon.get(spec).content
    sign_in(page, f"{request.getfixturevalue(server).url}/#tensor?{query(spec)}")
    snippets = {name: page.snippet(name) for name in ("curl", "Command line", "Python", "C")}
    assert not any("secret" in text for text in snippets.values())
    env = {
        "TOKEN": TOKEN,
        "PATH": f"{TENSORWELL.parent}:{os.environ['PATH']}",
        "PYTHONPATH": str(PYTHON_PACKAGE),
        "PKG_CONFIG_PATH": str(installed.library_folder() / "pkgconfig"),
        "LD_LIBRARY_PATH": str(installed.library_folder()),
        "no_proxy": "*",
    }
    (tmp_path / "fetch.c").write_text(snippets["C"] + "\n")
    build = re.match(r"/\* cc (.*) \*/", snippets["C"])[1]
    for command in [
        ("sh", "-c", snippets["curl"]),
        ("sh", "-c", snippets["Command line"]),
        (sys.executable, "-c", snippets["Python"] + "\nx.tofile('tensor.bin')"),
        ("sh", "-c", " ".join([*installed.compiler(), *installed.WARNINGS, build])),
    ]:
        installed.run(*command, env=env, cwd=tmp_path)
        assert (tmp_path / "tensor.bin").read_bytes() == expected, command
        (tmp_path / "tensor.bin").unlink()


@slow
@pytest.mark.parametrize("shape", ["3x4", "(3, 4)", "torch.Size([3, 4])"])
def test_python_gets_a_tuple_however_the_shape_was_typed(page, daemon, shape):
    show(page, daemon, {"shape": shape})
    assert page.snippet("Python").endswith("x = client.tensor((3, 4))")


@pytest.fixture
def anonymous():
    with Daemon("--device", "cpu", "--allow-anonymous") as running:
        yield running


@slow
@pytest.mark.parametrize("host", ["127.0.0.1", PLAIN_HOST])
def test_copying(page, anonymous, host):
    page.open(f"http://{host}:{anonymous.port}/#tensor?shape=3")
    assert page.run("return isSecureContext") == (host != PLAIN_HOST)
    page.click("#copy")
    eventually(lambda: page.text("#copied"), "Copied")
    page.run("document.body.append(document.createElement('textarea'))")
    page.find("textarea").send_keys(Keys.CONTROL, "v")
    pasted = page.find("textarea").get_property("value")
    assert pasted == page.snippet("curl") and f"http://{host}:" in pasted


@slow
def test_it_asks_for_the_token_and_keeps_it_to_itself(page, guarded):
    page.open(guarded.url)
    page.run("sessionStorage.clear()")
    page.open(f"{guarded.url}/#tensor?shape=7")
    assert page.chromium.switch_to.active_element == page.find("#token")
    assert page.text("#token-error") == "" and not page.find("#spec").is_displayed()
    for wrong, complaint in ("wrong", "refused"), ("é", "only ASCII"):
        page.type("#token", wrong + Keys.ENTER)
        assert complaint in page.text("#token-error")
    page.type("#token", f" {TOKEN} {Keys.ENTER}")
    page.open(page.chromium.current_url)
    assert len(page.readings()) == 7
    assert "secret" not in page.chromium.current_url + page.chromium.page_source + guarded.log()
    page.find("#forget-token").click()
    eventually(lambda: page.run("return document.activeElement?.id"), "token")


@slow
def test_paging_through_a_billion_files(page, served):
    page.open(served.url)
    page.follow("Folders")
    assert page.texts("#entries a") == [f"{ODD_BUCKET}/", "billion/", "broken/", "huge/"]
    page.follow("billion/")
    assert page.texts("#entries a") == [f"{k:03}/" for k in range(100)]
    page.follow("Next page")
    assert page.texts("#entries a") == [f"{k:03}/" for k in range(100, 200)]
    page.type("#starts-with", "99")
    assert page.texts("#entries a") == [f"{k}/" for k in range(990, 1000)]
    assert page.text("#pages") == ""
    page.follow("999/")
    page.follow("007/")
    page.open(page.chromium.current_url)
    assert page.text("#crumbs") == "All folders / billion / 999 / 007 / "
    assert page.link("000.tar").get_property("href") == (
        f"{served.url}/v1/s3/billion/999/007/000.tar"
    )
    page.follow("billion")
    assert page.chromium.switch_to.active_element == page.find("#crumbs")
    page.go("#folders/broken/")
    assert "<i>a" in page.text("#folder-note") and "shape" in page.text("#folder-note")


@slow
@pytest.mark.parametrize("server", ["served", "guarded"])
def test_odd_names_stay_text_and_download(page, daemon, request, server, tmp_path):
    def download(link):
        link.click()
        eventually(lambda: [file.suffix == ".crdownload" for file in tmp_path.iterdir()], [False])
        (file,) = tmp_path.iterdir()
        eventually(lambda: file.stat().st_size > 0, True)
        content = file.read_bytes()
        file.unlink()
        return content

    behaviour = {"behavior": "allow", "downloadPath": str(tmp_path)}
    page.chromium.execute_cdp_cmd("Browser.setDownloadBehavior", behaviour)
    sign_in(page, f"{request.getfixturevalue(server).url}/#tensor?shape=9&format=npy")
    assert download(page.find("#download")) == daemon.get("shape=9&format=npy").content
    page.follow("Folders")
    page.follow(f"{ODD_BUCKET}/")
    assert page.text("#crumbs") == f"All folders / {ODD_BUCKET} / "
    assert set(page.texts("#entries a")) == {*ODD_FILES, "latin-\ufffd", "model.safetensors"}
    assert page.texts("#folders-view :is(img, b)") == []
    for name in ODD_FILES:
        assert download(page.link(name)) == name.encode()
    assert download(page.link("latin-\ufffd")) == b"not UTF-8"
    page.type("#starts-with", ODD_FILES[1][:-2])
    assert page.texts("#entries a") == [ODD_FILES[1]]


@slow
def test_a_file_too_large_to_hold_gets_a_command(page, guarded):
    sign_in(page, f"{guarded.url}/#folders/huge/")
    page.link("model.safetensors").click()
    command = page.text("#folder-download pre")
    assert "Bearer $TOKEN" in command and f"{guarded.url}/v1/s3/huge/model.safetensors" in command


@slow
def test_a_daemon_without_folders_says_so(page, daemon):
    page.open(f"{daemon.url}/#folders/")
    assert "--manifests" in page.text("#folder-note")


@slow
def test_behind_a_prefix_and_a_failing_proxy(page, served):
    with CuttingProxy(served, [Fault(), Fault(status=502)], prefix="/a/b") as proxy:
        page.open(f"{proxy.url}/#tensor?shape=5")
        assert "502" in page.text("#trouble")
        page.click("#retry")
        assert page.text("#trouble") == "" and len(page.readings()) == 5
        assert f"{proxy.url}/v1/tensor?" in page.snippet("curl")
        page.go(f"#folders/{quote(ODD_BUCKET)}/")
        assert page.link("model.safetensors").get_property("href").startswith(proxy.url)
        assert all(path.startswith("/a/b/") for _, path, _ in proxy.requests)


@slow
def test_a_daemon_that_is_down(page):
    with Daemon("--device", "cpu") as daemon:
        page.open(f"{daemon.url}/#tensor?shape=5")
    page.type("#key-shape", "6")
    assert f"The daemon at {daemon.url} does not answer" in page.text("#trouble")
    with Daemon("--device", "cpu", listen=f"127.0.0.1:{daemon.port}"):
        page.click("#retry")
        assert page.text("#trouble") == "" and len(page.readings()) == 6


@slow
def test_on_a_phone_in_the_dark_with_a_screen_reader(page, served):
    command = page.chromium.execute_cdp_cmd
    phone = {"width": 320, "height": 640, "deviceScaleFactor": 1, "mobile": False}
    dark = {"features": [{"name": "prefers-color-scheme", "value": "dark"}]}
    page.open(served.url)
    command("Emulation.setDeviceMetricsOverride", phone)
    command("Emulation.setEmulatedMedia", dark)
    try:
        for fragment in (
            "#tensor?shape=9,9&dtype=int64&sparsity=0.1",
            f"#folders/{quote(ODD_BUCKET)}/",
        ):
            page.go(fragment)
            assert page.run("return document.documentElement.scrollWidth") <= 320
            names = [
                (node["role"]["value"], node["name"]["value"])
                for node in command("Accessibility.getFullAXTree", {})["nodes"]
                if any(p["name"] == "focusable" for p in node.get("properties", []))
            ]
            assert len(names) > 8 and [role for role, name in names if not name] == []
        colour = page.find("body").value_of_css_property("background-color")
        assert max(map(int, re.findall(r"\d+", colour)[:3])) < 64
    finally:
        command("Emulation.clearDeviceMetricsOverride", {})
        command("Emulation.setEmulatedMedia", {"features": []})
