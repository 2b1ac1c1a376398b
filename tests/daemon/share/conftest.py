import pytest
from share_peer import Peer
from sharing import eventually


@pytest.fixture
def peer(server):
    """A connection to the module's `server`, which must hold nothing afterwards."""
    with Peer(server) as connected:
        yield connected
    eventually(server.shared_bytes, 0)
