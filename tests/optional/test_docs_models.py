"""The manual's examples that need transformers or JAX. tests/docs/test_docs.py runs the others."""

from importlib.util import find_spec

import manual
import pytest

pytestmark = pytest.mark.skipif(not find_spec("transformers"), reason="needs transformers")

SECTIONS = [
    s for s in manual.all_sections() if s.mentions(r"transformers|import jax|tensorwell\.model")
]


@pytest.mark.parametrize("section", SECTIONS, ids=lambda section: section.name)
def test_examples(section, tmp_path):
    manual.follow(section, tmp_path)
