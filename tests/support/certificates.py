"""A throwaway certificate authority."""

import ssl
from datetime import UTC, datetime, timedelta

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec


class Authority:
    def __init__(self, *, says_what_it_signs=True):
        self.key = ec.generate_private_key(ec.SECP256R1())
        signs = x509.KeyUsage(*[False] * 5, True, True, False, False)
        usage = [(signs, True)] * says_what_it_signs
        self.pem = self._sign("Test CA", self.key, (x509.BasicConstraints(True, None), True), *usage)

    def issue(self, name):
        """A certificate followed by its key, as PEM text."""
        key = ec.generate_private_key(ec.SECP256R1())
        encoding = (
            serialization.Encoding.PEM,
            serialization.PrivateFormat.PKCS8,
            serialization.NoEncryption(),
        )
        names = x509.SubjectAlternativeName([x509.DNSName(name)])
        return self._sign(name, key, (names, False)) + key.private_bytes(*encoding).decode()

    def server_context(self, name, folder, *, asks_for_certificate=False):
        (folder / "server.pem").write_text(self.issue(name))
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(folder / "server.pem")
        if asks_for_certificate:
            context.verify_mode = ssl.CERT_REQUIRED
            context.load_verify_locations(cadata=self.pem)
        return context

    def _sign(self, name, key, *extensions):
        subject, issuer = (
            x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, each)]) for each in (name, "Test CA")
        )
        now, day = datetime.now(UTC), timedelta(days=1)
        builder = x509.CertificateBuilder(
            issuer, subject, key.public_key(), x509.random_serial_number(), now - day, now + day
        )
        own = x509.SubjectKeyIdentifier.from_public_key(key.public_key())
        signer = x509.AuthorityKeyIdentifier.from_issuer_public_key(self.key.public_key())
        for extension, critical in (*extensions, (own, False), (signer, False)):
            builder = builder.add_extension(extension, critical)
        return builder.sign(self.key, hashes.SHA256()).public_bytes(serialization.Encoding.PEM).decode()
