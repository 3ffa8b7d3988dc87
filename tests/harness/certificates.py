"""Self-signed certificates for the hub."""

from pathlib import Path

from hub import Tls

from . import needs
from .process import run


def self_signed(folder: Path, subject: str = "IP:127.0.0.1") -> Tls:
    folder.mkdir(exist_ok=True)
    tls = Tls(folder / "certificate.pem", folder / "key.pem")
    run(
        *(needs.program("openssl"), "req", "-x509", "-nodes", "-days", "2"),
        *("-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:prime256v1"),
        *("-subj", f"/CN={folder.name}", "-addext", f"subjectAltName={subject}"),
        *("-keyout", tls.key, "-out", tls.certificate),
        check=True,
    )
    return tls
