"""The service that openapi.yaml describes: one library loan, with an ETag.

LIBRARY_TOKEN=... python service.py [PORT]
"""

import json
import os
import sys
from http.server import BaseHTTPRequestHandler, HTTPServer

TOKEN = os.environ["LIBRARY_TOKEN"]


class Library(BaseHTTPRequestHandler):
    loan = {"title": "Middlemarch", "due": "2027-01-10"}
    revision = 1

    def do_GET(self):
        self.answer(self.refusal() or 200)

    def do_PATCH(self):
        change = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if refusal := self.refusal():
            self.answer(refusal)
        elif self.headers["If-Match"] != f'"{Library.revision}"':
            self.answer(412)
        else:
            Library.loan["due"] = change["due"]
            Library.revision += 1
            self.answer(200)

    def refusal(self):
        if self.headers["Authorization"] != f"Bearer {TOKEN}":
            return 401
        return None if self.path == "/loans/1" else 404

    def answer(self, status):
        body = json.dumps(Library.loan).encode() if status == 200 else b""
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.send_header("ETag", f'"{Library.revision}"')
        self.end_headers()
        self.wfile.write(body)


server = HTTPServer(("127.0.0.1", int(sys.argv[1]) if sys.argv[1:] else 8100), Library)
print(f"http://127.0.0.1:{server.server_port}", flush=True)
server.serve_forever()
