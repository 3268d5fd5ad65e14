"""Runs the manual's tutorial as it stands, but for its first step, which builds and installs."""

import os
import re
import signal
import socket
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest
from servers import ROOT


def test_the_tutorial_prints_what_it_says(tmp_path):
    pytest.importorskip("psycopg")
    if not (cli := os.environ.get("GUARD_CLI")):
        pytest.skip("GUARD_CLI is not set")
    blocks = re.findall(
        r"```(sh|text)\n(.*?)```", (ROOT / "docs/tutorial.md").read_text(), re.DOTALL
    )
    script = "".join(text for kind, text in blocks[1:] if kind == "sh")
    settings = {
        "PATH": f"{Path(cli).parent}:{Path(sys.executable).parent}:{os.environ['PATH']}",
        "PYTHONPATH": str(ROOT / "clients/python/src"),
    }
    with socket.create_server(("127.0.0.1", 0)) as a, socket.create_server(("127.0.0.1", 0)) as b:
        settings |= {"REDIS_PORT": str(a.getsockname()[1]), "PGPORT": str(b.getsockname()[1])}

    with (tmp_path / "output").open("w+") as output:
        shell = subprocess.Popen(
            ["bash", "-ec", script + "wait"],
            cwd=ROOT,
            env=os.environ | settings,
            stdout=output,
            start_new_session=True,
        )
        try:
            assert shell.wait(300) == 0
        finally:
            with suppress(ProcessLookupError):
                os.killpg(shell.pid, signal.SIGTERM)
    printed = (tmp_path / "output").read_text()
    expected = [re.escape(text.strip()) for kind, text in blocks if kind == "text"]
    assert len(expected) > 3
    assert re.search(".*".join(expected), printed, re.DOTALL), printed
