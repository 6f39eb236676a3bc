"""A private certificate authority. Replicas share only this; each issues its own serving certificate and key."""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime, timedelta
from ipaddress import ip_address
from typing import Self

from cryptography import x509
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

LIFETIME = timedelta(days=3650)
RENEW_BEFORE = timedelta(days=365)
_CLOCK_SKEW = timedelta(days=1)
_PEM = serialization.Encoding.PEM
_SIGNS_CERTIFICATES = x509.KeyUsage(False, False, False, False, False, True, False, False, False)


@dataclass(frozen=True, slots=True)
class Authority:
    bundle: bytes
    """PEM: its own certificate, then the one before it, which a replica may still be serving under."""
    key: bytes

    @classmethod
    def create(cls, now: datetime, previous: Self | None = None) -> Self:
        key = ec.generate_private_key(ec.SECP256R1())
        name = _name(f"shim-scheduler authority {now:%Y-%m-%d}")
        draft = _draft(name, key, now, now + LIFETIME).issuer_name(name)
        draft = draft.add_extension(x509.BasicConstraints(ca=True, path_length=0), critical=True)
        certificate = draft.add_extension(_SIGNS_CERTIFICATES, critical=True).sign(key, hashes.SHA256())
        earlier = previous._certificate.public_bytes(_PEM) if previous else b""
        return cls(certificate.public_bytes(_PEM) + earlier, _key_text(key))

    @classmethod
    def load(cls, bundle: bytes, key: bytes) -> Self | None:
        """None unless these are a certificate and its key."""
        authority = cls(bundle, key)
        try:
            return authority if authority._certificate.public_key() == authority._key.public_key() else None
        except (ValueError, TypeError, UnsupportedAlgorithm):
            return None

    def is_due(self, now: datetime) -> bool:
        return now > self._certificate.not_valid_after_utc - RENEW_BEFORE

    def issue(self, hosts: Collection[str], now: datetime) -> bytes:
        """A server's certificate and key, in one PEM text."""
        key, issuer = ec.generate_private_key(ec.SECP256R1()), self._certificate
        draft = _draft(_name("shim admission"), key, now, issuer.not_valid_after_utc).issuer_name(issuer.subject)
        for extension in (
            x509.SubjectAlternativeName([_host_name(host) for host in hosts]),
            x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]),
            x509.AuthorityKeyIdentifier.from_issuer_public_key(self._key.public_key()),
        ):
            draft = draft.add_extension(extension, critical=False)
        return draft.sign(self._key, hashes.SHA256()).public_bytes(_PEM) + _key_text(key)

    @property
    def _certificate(self) -> x509.Certificate:
        return x509.load_pem_x509_certificates(self.bundle)[0]

    @property
    def _key(self) -> ec.EllipticCurvePrivateKey:
        key = serialization.load_pem_private_key(self.key, None)
        if not isinstance(key, ec.EllipticCurvePrivateKey):
            raise ValueError("not an elliptic-curve key")
        return key


def _draft(name: x509.Name, key: ec.EllipticCurvePrivateKey, now: datetime, end: datetime) -> x509.CertificateBuilder:
    draft = x509.CertificateBuilder(
        subject_name=name,
        public_key=key.public_key(),
        serial_number=x509.random_serial_number(),
    )
    draft = draft.not_valid_before(now - _CLOCK_SKEW).not_valid_after(end)
    return draft.add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)


def _name(text: str) -> x509.Name:
    return x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, text)])


def _host_name(host: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ip_address(host))
    except ValueError:
        return x509.DNSName(host)


def _key_text(key: ec.EllipticCurvePrivateKey) -> bytes:
    return key.private_bytes(_PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
