"""A loopback proxy that breaks requests to a real S3 server."""

import http.client
import http.server

from loopback import serving

ERRORS = {403: "AccessDenied", 500: "InternalError", 503: "SlowDown"}


def s3_proxy(port, fault):
    """`fault(method, path, headers)` returns None, one of ERRORS, "cut request" or "cut reply"."""

    class Handler(http.server.BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True

        def log_message(self, *_):
            pass

        def read_body(self):
            if self.headers["Transfer-Encoding"] != "chunked":
                return self.rfile.read(int(self.headers["Content-Length"] or 0))
            body = b""
            while True:
                line = self.rfile.readline()
                body += line + self.rfile.read(int(line, 16) + 2)
                if int(line, 16) == 0:
                    return body

        def forward(self):
            body = self.read_body()
            what = fault(self.command, self.path, self.headers)
            self.close_connection = isinstance(what, str)
            if what in ERRORS:
                text = f"<Error><Code>{ERRORS[what]}</Code><Message>as asked</Message></Error>".encode()
                return self.reply(what, [("Content-Length", len(text))], text)
            upstream = http.client.HTTPConnection("127.0.0.1", port)
            upstream.putrequest(self.command, self.path, skip_host=True, skip_accept_encoding=True)
            for name, value in self.headers.items():
                upstream.putheader(name, value)
            upstream.endheaders(body[: len(body) // 2] if what == "cut request" else body)
            if what != "cut request":
                response = upstream.getresponse()
                text = response.read()
                headers = [pair for pair in response.getheaders() if pair[0] != "Transfer-Encoding"]
                headers += [("Content-Length", len(text))] * (not response.getheader("Content-Length"))
                if not what or text:
                    self.reply(response.status, headers, text[: len(text) // 2] if what else text)
            upstream.close()

        def reply(self, status, headers, text):
            self.send_response_only(status)
            for name, value in headers:
                self.send_header(name, value)
            self.end_headers()
            if self.command != "HEAD":
                self.wfile.write(text)

        do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = forward

    return serving(http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler))
