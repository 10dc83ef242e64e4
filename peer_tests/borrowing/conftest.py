from peer_tests.peers.conftest import sites  # noqa: F401
