import pytest
from dummy_hub import serving


@pytest.fixture(scope="module")
def hub(tmp_path_factory):
    with serving(tmp_path_factory.mktemp("hub")) as served:
        yield served
