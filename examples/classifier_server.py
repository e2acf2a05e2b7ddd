"""Serves a Python function as a classifier, on the `/predict` route of text-embeddings-inference.

python3 examples/classifier_server.py 8081
steerscope --classifier http://127.0.0.1:8081 --sensitivity long_words=1
"""

import json
import re
import sys
from http.server import BaseHTTPRequestHandler, HTTPServer


def score_text(text: str) -> dict[str, float]:
    """Replace this. It must return the same labels for every text, each with a score from 0 to 1."""
    max_word_length = max(map(len, re.findall(r"\w+", text)), default=0)
    return {
        "long_words": min(max(max_word_length - 5, 0) / 5, 1.0),
        "first_person": float(bool(re.search(r"\b(i|me|my)\b", text, re.IGNORECASE))),
    }


class PredictHandler(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        """Answers the request for `/info`, which is optional."""
        self.send_json(404, {"error": "only POST /predict is served"})

    def do_POST(self) -> None:
        try:
            # Each input is a list of one text, since a list of two is a sentence pair.
            inputs = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["inputs"]
            rows = [[{"label": label, "score": score} for label, score in score_text(text).items()] for [text] in inputs]
            self.send_json(200, rows)
        except Exception as error:
            # steerscope prints the message of a 4xx at once, but retries a 5xx or a closed connection.
            self.send_json(422, {"error": repr(error)})

    def send_json(self, status: int, value: object) -> None:
        body = json.dumps(value, default=float, allow_nan=False).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_: object) -> None:
        """Disables the access log, which would have a line for each token."""


if __name__ == "__main__":
    server = HTTPServer(("127.0.0.1", int(sys.argv[1]) if sys.argv[1:] else 8081), PredictHandler)
    print(f"http://127.0.0.1:{server.server_port}", flush=True)
    server.serve_forever()
