"""A throwaway private CA, and a loopback certificate from it."""

import ssl
from datetime import UTC, datetime, timedelta
from ipaddress import ip_address
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

PEM = serialization.Encoding.PEM
SIGNS_CERTIFICATES = x509.KeyUsage(False, False, False, False, False, True, True, False, False)


def loopback_tls(folder: Path) -> tuple[ssl.SSLContext, Path]:
    """A server context for localhost and 127.0.0.1, and the file of the CA that clients must trust."""
    ca_key, key = ec.generate_private_key(ec.SECP256R1()), ec.generate_private_key(ec.SECP256R1())
    ca_name = x509.Name.from_rfc4514_string("CN=threadtap lab CA")
    now = datetime.now(UTC)

    def certify(name: x509.Name, owner: ec.EllipticCurvePrivateKey, *extensions: x509.ExtensionType) -> bytes:
        builder = x509.CertificateBuilder(
            ca_name, name, owner.public_key(), x509.random_serial_number(), now - timedelta(1), now + timedelta(1)
        )
        subject = x509.SubjectKeyIdentifier.from_public_key(owner.public_key())
        authority = x509.AuthorityKeyIdentifier.from_issuer_public_key(ca_key.public_key())
        for extension in (*extensions, subject, authority):
            builder = builder.add_extension(extension, critical=isinstance(extension, x509.BasicConstraints))
        return builder.sign(ca_key, hashes.SHA256()).public_bytes(PEM)

    ca_file, server_file = folder / "ca.pem", folder / "server.pem"
    ca_file.write_bytes(certify(ca_name, ca_key, x509.BasicConstraints(True, None), SIGNS_CERTIFICATES))
    hosts = x509.SubjectAlternativeName([x509.DNSName("localhost"), x509.IPAddress(ip_address("127.0.0.1"))])
    server_file.write_bytes(
        certify(x509.Name.from_rfc4514_string("CN=localhost"), key, hosts)
        + key.private_bytes(PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    )
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(server_file)
    return context, ca_file
