"""A throwaway private CA, and a loopback certificate from it."""

import ssl
from ipaddress import ip_address
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

KEY_BITS = 2048


def loopback_tls(folder: Path) -> tuple[ssl.SSLContext, Path]:
    """A server context for localhost and 127.0.0.1, and the file of the CA that clients must trust."""
    from mitmproxy.certs import CertStore  # slow to import, and most servers need no TLS

    authority = CertStore.from_store(folder, "threadtap-lab", KEY_BITS)
    issued = authority.get_cert("localhost", [x509.DNSName("localhost"), x509.IPAddress(ip_address("127.0.0.1"))])
    key = issued.privatekey.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())
    server_file = folder / "server.pem"
    server_file.write_bytes(issued.cert.to_pem() + key)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(server_file)
    return context, folder / "threadtap-lab-ca-cert.pem"
