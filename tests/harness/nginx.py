"""nginx in front of a hub, to speak HTTP/2 for it."""

import subprocess
from pathlib import Path

from hub import Tls
from hub.listener import HOST, Port

from . import needs
from .process import wait_until

CONFIG = """
daemon off;
master_process off;
pid nginx.pid;
events {{}}
http {{
    log_format protocol '$server_protocol';
    access_log access.log protocol;
    client_body_temp_path temp;
    proxy_temp_path temp;
    fastcgi_temp_path temp;
    scgi_temp_path temp;
    uwsgi_temp_path temp;
    server {{
        listen {host}:{port} ssl http2;
        ssl_certificate {tls.certificate};
        ssl_certificate_key {tls.key};
        location / {{
            proxy_pass {upstream};
            proxy_set_header Host {host}:{port};
        }}
    }}
}}
"""


class Nginx:
    def __init__(self, folder: Path, tls: Tls, upstream: str) -> None:
        program = needs.program("nginx")
        self._folder = folder
        self._port = Port()
        port = self._port.number
        self.url = f"https://{HOST}:{port}"
        folder.mkdir()
        config = folder / "nginx.conf"
        config.write_text(
            CONFIG.format(host=HOST, port=port, tls=tls, upstream=upstream)
        )
        self._process = subprocess.Popen(
            [program, "-p", folder, "-c", config, "-e", "stderr"]
        )
        # nginx writes this file once it listens.
        wait_until((folder / "nginx.pid").exists, "nginx to start")

    def protocols(self) -> list[str]:
        """The protocol of each request so far, such as "HTTP/2.0"."""
        return (self._folder / "access.log").read_text().split()

    def stop(self) -> None:
        self._process.kill()
        self._process.wait()
        self._port.close()
