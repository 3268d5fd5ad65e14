"""The README's examples, from the checkout and from installed packages."""

import os
import re
import shutil
import subprocess
import sys

import pytest
from servers import ROOT

PACKAGE = ROOT / "clients/python"
EXAMPLES = re.findall(r"```python\n(.*?)```", (PACKAGE / "README.md").read_text(), re.DOTALL)
OUTPUTS = [
    "query 7\n{'total': 25}\n{'total': 25}\nquery 8\nNone\nquery 7\n{'total': 30}\n",
    "Order(total=Decimal('2.50'))\nrow.total\n",
    "query 7 EUR\n[25, 25]\nquery 7 EUR\n25\n",
    "held\nheld, and renewed\n",
]
PIP = [sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check"]


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, check=False, **options)
    assert done.returncode == 0, done.stderr
    return done


@pytest.mark.parametrize("index", range(len(OUTPUTS)))
def test_an_example_prints_what_it_should_and_warns_of_nothing(server, index):
    environment = os.environ | {"REDIS_URL": server.url, "PYTHONPATH": str(PACKAGE / "src")}
    done = run(sys.executable, "-c", EXAMPLES[index], env=environment)
    assert (done.stdout, done.stderr) == (OUTPUTS[index], "")


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_package_runs_the_first_example(server, tmp_path, source):
    clone = tmp_path / "clone"
    shutil.copytree(PACKAGE, clone / "clients/python", ignore=shutil.ignore_patterns(".*"))
    if source == "wheel":
        run(
            *PIP,
            "wheel",
            "--no-deps",
            "--no-build-isolation",
            "--wheel-dir",
            tmp_path,
            clone / "clients/python",
        )
        (requirement,) = tmp_path.glob("*.whl")
    else:
        git = ["git", "-C", clone, "-c", "user.name=test", "-c", "user.email=test@example.com"]
        for command in ("init", "add .", "commit --no-gpg-sign --no-verify --message=test"):
            run(*git, *command.split())
        requirement = f"git+{clone.as_uri()}#subdirectory=clients/python"
    run(sys.executable, "-m", "venv", "--without-pip", tmp_path / "venv")
    python = tmp_path / "venv/bin/python"
    run(*PIP, "--python", python, "install", "--no-compile", requirement)
    shutil.rmtree(clone)
    environment = os.environ | {"REDIS_URL": server.url}
    assert run(python, "-I", "-c", EXAMPLES[0], cwd=tmp_path, env=environment).stdout == OUTPUTS[0]
    assert list(tmp_path.glob("venv/lib/*/site-packages/redis_guard/py.typed"))
