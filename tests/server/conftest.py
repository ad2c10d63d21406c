import ssl

import pytest
import trustme


@pytest.fixture
def tls(tmp_path):
    """A server's settings, and a client context that trusts it."""
    authority = trustme.CA()
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(tmp_path / "server.pem")
    context = ssl.create_default_context()
    authority.configure_trust(context)
    return {"tls_cert": tmp_path / "server.pem", "tls_key": tmp_path / "server.pem"}, context
