"""A `leister wordcount --serve` to test against."""

import json
import os
import socket
import subprocess
import time
import urllib.request

import pytest


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


class Server:
    def __init__(self):
        self.http, self.thrift = free_port(), free_port()

    def get(self, path):
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with direct.open(f"http://127.0.0.1:{self.http}{path}", timeout=60) as reply:
            return reply.read().decode()

    def has_counted(self):
        try:
            return json.loads(self.get("/drpc/words/cat")) == [[2]]
        except OSError:
            return False


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    text = tmp_path_factory.mktemp("input") / "pets.txt"
    text.write_text("cat dog\ncat żółw\n", encoding="utf-8")
    server = Server()
    ports = ["--http", f"127.0.0.1:{server.http}", "--thrift", f"127.0.0.1:{server.thrift}"]
    with subprocess.Popen([os.environ["LEISTER"], "wordcount", text, "--serve", *ports]) as process:
        try:
            deadline = time.monotonic() + 60
            while not server.has_counted():
                assert process.poll() is None and time.monotonic() < deadline
                time.sleep(0.02)
            yield server
        finally:
            process.terminate()
