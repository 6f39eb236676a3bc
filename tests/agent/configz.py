"""A stand-in for a kubelet's HTTPS port. It also answers a TokenRequest, as the API server would."""

import json
import ssl
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import trustme

DEFAULTS = {
    "topologyManagerPolicy": "none",
    "topologyManagerScope": "container",
    "cpuManagerPolicy": "none",
    "memoryManagerPolicy": "None",
}
OWN_TOKEN, READER_TOKEN = "the-agents-own", "for-configz-only"


class Server:
    """With no authority it speaks plain HTTP. `shown` has the Authorization header of each request for /configz."""

    def __init__(self, authority=None, settings=None, status=200):
        self.body, self.status, self.shown = {"kubeletconfig": DEFAULTS | (settings or {})}, status, []
        outer = self

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                outer.shown.append(self.headers["Authorization"])
                self.answer(outer.status if self.path == "/configz" else 404, outer.body)

            def do_POST(self):
                self.rfile.read(int(self.headers["Content-Length"]))
                self.answer(201, {"status": {"token": READER_TOKEN}})

            def answer(self, status, body):
                content = json.dumps(body).encode()
                self.send_response(status)
                self.send_header("Content-Length", str(len(content)))
                self.send_header("Location", "/elsewhere")
                self.end_headers()
                self.wfile.write(content)

            def log_message(self, *_):
                pass

        self._server = HTTPServer(("127.0.0.1", 0), Handler)
        self.port = self._server.server_port
        self.url = f"{'https' if authority else 'http'}://127.0.0.1:{self.port}"
        if authority:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            authority.issue_cert("127.0.0.1").configure_cert(context)
            self._server.socket = context.wrap_socket(self._server.socket, server_side=True)

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()


CLUSTER, SELF_SIGNED = trustme.CA(), trustme.CA()


def write_kubeconfig(folder, api, **cluster):
    CLUSTER.cert_pem.write_to_path(folder / "ca.crt")
    content = {
        "current-context": "c",
        "contexts": [{"name": "c", "context": {"cluster": "c", "user": "u"}}],
        "clusters": [{"name": "c", "cluster": {"server": api.url, **(cluster or {"certificate-authority": "ca.crt"})}}],
        "users": [{"name": "u", "user": {"token": OWN_TOKEN}}],
    }
    (folder / "kubeconfig").write_text(json.dumps(content))
    return f"--kubeconfig={folder / 'kubeconfig'}"
