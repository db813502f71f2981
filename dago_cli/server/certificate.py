"""A certificate for loopback, and an authority that has signed nothing else."""

from __future__ import annotations

import os
from datetime import datetime, timedelta
from ipaddress import ip_address

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

LIFETIME = timedelta(days=820)  # macOS accepts at most 825
RENEW_BEFORE = timedelta(days=30)

_PEM = serialization.Encoding.PEM
_NAMES = (
    x509.DNSName("localhost"),
    x509.IPAddress(ip_address("127.0.0.1")),
)


def new_key_pair(now: datetime) -> bytes:
    """One PEM text: the server's key, its certificate, then the authority's.

    The authority's key is thrown away, so trusting it gives nobody power over other hosts.
    """
    authority_key, key = (ec.generate_private_key(ec.SECP256R1()) for _ in range(2))
    issuer = _name(f"dago serve authority {os.urandom(4).hex()}")

    def start(
        subject: x509.Name, public: ec.EllipticCurvePublicKey, *, ca: bool
    ) -> x509.CertificateBuilder:
        # Strict verification, the default since Python 3.13, requires each of these extensions.
        return (
            x509.CertificateBuilder()
            .subject_name(subject)
            .issuer_name(issuer)
            .public_key(public)
            .serial_number(x509.random_serial_number())
            .not_valid_before(now - timedelta(days=1))
            .not_valid_after(now + LIFETIME)
            .add_extension(x509.BasicConstraints(ca, 0 if ca else None), critical=True)
            .add_extension(_usage(ca=ca), critical=True)
            .add_extension(x509.SubjectKeyIdentifier.from_public_key(public), critical=False)
            .add_extension(
                x509.AuthorityKeyIdentifier.from_issuer_public_key(authority_key.public_key()),
                critical=False,
            )
        )

    server = (
        start(_name("dago serve"), key.public_key(), ca=False)
        .add_extension(x509.SubjectAlternativeName(_NAMES), critical=False)
        .add_extension(x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]), critical=False)
    )
    chain = (server, start(issuer, authority_key.public_key(), ca=True))
    private = key.private_bytes(
        _PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    return private + b"".join(
        c.sign(authority_key, hashes.SHA256()).public_bytes(_PEM) for c in chain
    )


def is_usable(key_pair: bytes, now: datetime) -> bool:
    """False if it is damaged, not valid yet or about to expire."""
    try:
        server, _ = x509.load_pem_x509_certificates(key_pair)
        key = serialization.load_pem_private_key(key_pair, None)
    except (ValueError, TypeError):
        return False
    return (
        key.public_key() == server.public_key()
        and server.not_valid_before_utc <= now < server.not_valid_after_utc - RENEW_BEFORE
    )


def authority(key_pair: bytes) -> bytes:
    """The certificate that clients must trust."""
    return x509.load_pem_x509_certificates(key_pair)[-1].public_bytes(_PEM)


def _name(text: str) -> x509.Name:
    return x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, text)])


def _usage(*, ca: bool) -> x509.KeyUsage:
    return x509.KeyUsage(
        digital_signature=not ca,
        key_cert_sign=ca,
        crl_sign=ca,
        content_commitment=False,
        key_encipherment=False,
        data_encipherment=False,
        key_agreement=False,
        encipher_only=False,
        decipher_only=False,
    )
