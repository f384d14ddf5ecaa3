"""A self-signed certificate for one run. Viewers trust it by its hash."""

import base64
import hashlib
from datetime import UTC, datetime, timedelta

from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat

LIFETIME = timedelta(days=14)  # The most that browsers accept by hash.


class Identity:
    def __init__(self) -> None:
        self.key = ec.generate_private_key(ec.SECP256R1())
        name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "crabfleet-share")])
        start = datetime.now(UTC) - timedelta(hours=1)
        self.certificate = (
            x509.CertificateBuilder(name, name, self.key.public_key(), x509.random_serial_number())
            .not_valid_before(start)
            .not_valid_after(start + LIFETIME)
            .add_extension(x509.SubjectAlternativeName([x509.DNSName("localhost")]), critical=False)
            .sign(self.key, hashes.SHA256())
        )

    @property
    def pin(self) -> str:
        """Of the public key, for native viewers."""
        key = self.key.public_key()
        return _digest(key.public_bytes(Encoding.DER, PublicFormat.SubjectPublicKeyInfo))

    @property
    def certificate_hash(self) -> str:
        """Of the whole certificate, which is the only kind that browsers take."""
        return _digest(self.certificate.public_bytes(Encoding.DER))


def _digest(data: bytes) -> str:
    return base64.urlsafe_b64encode(hashlib.sha256(data).digest()).rstrip(b"=").decode()
