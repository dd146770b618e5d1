"""Certificate authorities and server certificates, sound or flawed."""

import ipaddress
import ssl
from collections.abc import Sequence
from datetime import datetime, timedelta, timezone
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, rsa

Key = ec.EllipticCurvePrivateKey | rsa.RSAPrivateKey
Days = tuple[int, int]  # valid from and until, counted from today

CURRENT: Days = (-30, 365)
EXPIRED: Days = (-30, -1)


def _subject(name: str) -> x509.Name:
    return x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, name)])


def _alternative_name(name: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ipaddress.ip_address(name))
    except ValueError:
        return x509.DNSName(name)


def _key_pem(key: Key) -> bytes:
    return key.private_bytes(serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8,
                             serialization.NoEncryption())


class Authority:
    """A root, or with `parent` an intermediate, kept in NAME.pem and NAME.key."""

    def __init__(self, folder: Path, name: str, *, parent: "Authority | None" = None,
                 days: Days = CURRENT, use_rsa: bool = False, extensions: bool = True) -> None:
        self.name = name
        self.last_leaf = b""  # as DER
        self.key: Key = (rsa.generate_private_key(65537, 2048) if use_rsa
                         else ec.generate_private_key(ec.SECP256R1()))
        issuer = parent or self
        draft = issuer._draft(name, self.key, days)
        if extensions:
            draft = draft.add_extension(x509.BasicConstraints(True, None), True)
            draft = draft.add_extension(x509.KeyUsage(
                digital_signature=False, content_commitment=False, key_encipherment=False,
                data_encipherment=False, key_agreement=False, key_cert_sign=True, crl_sign=True,
                encipher_only=False, decipher_only=False), True)
            draft = issuer._identify(draft, self.key)
        self.cert = draft.sign(issuer.key, hashes.SHA256())
        self.cert_path, self.key_path = folder / f"{name}.pem", folder / f"{name}.key"
        self.cert_path.write_bytes(self.cert.public_bytes(serialization.Encoding.PEM))
        self.key_path.touch(0o600)
        self.key_path.write_bytes(_key_pem(self.key))

    def issue(self, names: Sequence[str], days: Days = CURRENT) -> Path:
        """A file with a server's certificate and key, which the next call overwrites."""
        key = ec.generate_private_key(ec.SECP256R1())
        draft = self._identify(self._draft("mock origin", key, days), key).add_extension(
            x509.SubjectAlternativeName([_alternative_name(name) for name in names]), False)
        cert = draft.sign(self.key, hashes.SHA256())
        self.last_leaf = cert.public_bytes(serialization.Encoding.DER)
        path = self.cert_path.with_suffix(".leaf")
        path.write_bytes(cert.public_bytes(serialization.Encoding.PEM) + _key_pem(key))
        return path

    def issue_client(self, path: Path, common_name: str, names: Sequence[x509.GeneralName] = (),
                     days: Days = CURRENT, usage: x509.ObjectIdentifier | None = None) -> Path:
        """Writes a client's certificate, its issuer's and its key to `path`."""
        key = ec.generate_private_key(ec.SECP256R1())
        draft = self._identify(self._draft(common_name, key, days), key)
        if names:
            draft = draft.add_extension(x509.SubjectAlternativeName(names), False)
        if usage is not None:
            draft = draft.add_extension(x509.ExtendedKeyUsage([usage]), False)
        cert = draft.sign(self.key, hashes.SHA256())
        path.write_bytes(cert.public_bytes(serialization.Encoding.PEM)
                         + self.cert_path.read_bytes() + _key_pem(key))
        return path

    def server_context(self, names: Sequence[str], days: Days = CURRENT) -> ssl.SSLContext:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(self.issue(names, days))
        return context

    def _draft(self, name: str, key: Key, days: Days) -> x509.CertificateBuilder:
        now = datetime.now(timezone.utc)
        return (x509.CertificateBuilder()
                .subject_name(_subject(name)).issuer_name(_subject(self.name))
                .public_key(key.public_key()).serial_number(x509.random_serial_number())
                .not_valid_before(now + timedelta(days[0]))
                .not_valid_after(now + timedelta(days[1])))

    def _identify(self, draft: x509.CertificateBuilder, key: Key) -> x509.CertificateBuilder:
        own = x509.SubjectKeyIdentifier.from_public_key(key.public_key())
        issuer = x509.AuthorityKeyIdentifier.from_issuer_public_key(self.key.public_key())
        return draft.add_extension(own, False).add_extension(issuer, False)


def trusting(roots: Path) -> ssl.SSLContext:
    """A client that trusts only `roots`, and verifies as strictly as Python 3.13 does."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.verify_flags |= ssl.VERIFY_X509_STRICT
    context.hostname_checks_common_name = False
    context.load_verify_locations(roots)
    return context
