"""SIGHUP reads the token and the certificate again."""

import ssl
import subprocess

from harness import Daemon
from wire import hang_up, open_stream


def test_the_token(tmp_path):
    def status(token):
        return daemon.get("shape=1", {"Authorization": f"Bearer {token}"}).status

    path = tmp_path / "token"
    path.write_text("first\n")
    with Daemon("--device", "cpu", "--token-file", path) as daemon:
        path.write_text("second\n")
        assert (status("first"), status("second")) == (200, 401)
        hang_up(daemon, "read the token again")
        assert (status("first"), status("second")) == (401, 200)
        path.write_text("")
        hang_up(daemon, "keeping the old token")
        path.unlink()
        hang_up(daemon, "keeping the old token")
        assert (status(""), status("second")) == (401, 200)
        assert "second" not in daemon.log()


def test_the_certificate(tmp_path):
    def issue(key):
        command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=t"
        subprocess.run(
            [*command.split(), "-keyout", key, "-out", cert], check=True, capture_output=True
        )
        return ssl.PEM_cert_to_DER_cert(cert.read_text())

    def served():
        return ssl.PEM_cert_to_DER_cert(ssl.get_server_certificate(("127.0.0.1", daemon.port)))

    cert, key = tmp_path / "cert.pem", tmp_path / "key.pem"
    first = issue(key)
    with Daemon("--device", "cpu", "--tls-cert", cert, "--tls-key", key) as daemon:
        second = issue(key)
        assert served() == first
        hang_up(daemon, "read the certificate again")
        assert served() == second
        issue(tmp_path / "other.pem")  # half renewed: the key is not this certificate's
        hang_up(daemon, "keeping the old certificate")
        assert served() == second


def test_with_neither_it_only_says_so_and_replies_go_on():
    with Daemon("--device", "cpu") as daemon, open_stream(daemon) as stream:
        hang_up(daemon, "SIGHUP")
        assert len(stream.read()) == int(stream.headers["Content-Length"])
