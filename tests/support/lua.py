"""nginx with a Lua handler."""

from __future__ import annotations

from pathlib import Path

from support import inspection
from support.servers import HttpServer, free_port


class LuaNginx(HttpServer):
    reply = b"HTTP/1.1 200"

    def __init__(self, folder: Path, handler: Path) -> None:
        port = free_port()
        modules = "/usr/lib/nginx/modules"
        (folder / "nginx.conf").write_text(
            f"load_module {modules}/ndk_http_module.so;"
            f"load_module {modules}/ngx_http_lua_module.so;"
            f"daemon off; pid {folder}/pid; error_log stderr; events {{}}"
            f"http {{ access_log off; init_by_lua_block {{ handle = dofile('{handler}') }}"
            f"server {{ listen 127.0.0.1:{port};"
            "location / { content_by_lua_block { handle() } } } }"
        )
        super().__init__(["/usr/sbin/nginx", "-e", "stderr", "-c", folder / "nginx.conf"], port)

    def workers(self) -> list[int]:
        return inspection.children(self.pid)
