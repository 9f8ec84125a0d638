import signal
import ssl
import time

from harness.gateway import make_certificate


def served(gateway):
    return ssl.get_server_certificate((gateway.host, gateway.port))


def test_a_new_certificate_is_served_without_a_restart_and_a_bad_one_is_not(start_gateway, tmp_path):
    gateway = start_gateway(tls=True)
    old = gateway.certificate.read_text()
    certificate, key = make_certificate(tmp_path)
    new = certificate.read_text()
    with gateway.connect() as earlier:
        certificate.rename(gateway.certificate)
        assert served(gateway) == served(gateway) == old  # The key is still the other's.
        assert gateway.log().count("keeping the old certificate") == 1
        gateway.tls_key.write_bytes(key.read_bytes())
        gateway.signal(signal.SIGHUP)
        assert served(gateway) == new
        assert earlier.exchange(gateway.signed("GET", "/")).status == 200
    gateway.certificate.unlink()
    assert served(gateway) == new
    assert 1.9 < (gateway.metric("crowfly_gateway_certificate_expiry_timestamp_seconds") - time.time()) / 86400 < 2.1
