"""An earlier release as a rival. It is built from the git history, and runs in its own process."""

import os
import pickle
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

import baselines

COMMITS = {"0.1.0": "68db9ae", "0.2.0": "e5faae9", "0.3.0": "80c63e8"}
_PROJECT = Path(__file__).parents[1]


def is_in_history(version):
    """Whether this checkout can build the release; a shallow clone or an sdist cannot."""
    command = ["git", "cat-file", "-e", COMMITS[version]]
    return subprocess.run(command, cwd=_PROJECT, capture_output=True).returncode == 0


def _installed(version):
    """The folder that holds the release, which is built the first time."""
    site = Path(sys.prefix) / f"orthofeat-{COMMITS[version]}"
    if not site.is_dir():
        with tempfile.TemporaryDirectory() as folder:
            archive = Path(folder) / "orthofeat.tar"
            export = ["git", "archive", "--prefix=orthofeat/", "-o", archive, COMMITS[version]]
            subprocess.run(export, cwd=_PROJECT, check=True)
            pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps"]
            subprocess.run([*pip, "--target", site, archive], check=True)
    return site


@contextmanager
def running(version, prepare):
    """Yield a function that has the release run the job once; a round trip adds some 50 µs.

    `prepare` is pickled, and called in the other process. A small run only checks that this
    works, so it builds no release and uses the present code.
    """
    environment = dict(os.environ)
    if not baselines.is_small:
        environment["PYTHONPATH"] = str(_installed(version))
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, __file__], env=environment, **pipes) as worker:

        def ask(message=None):
            pickle.dump(message, worker.stdin)
            worker.stdin.flush()
            if not worker.stdout.read(1):
                raise RuntimeError(f"Release {version} failed; its traceback is in stderr.")

        ask((baselines.is_small, prepare))
        yield ask


def _serve(requests, answers):
    baselines.is_small, prepare = pickle.load(requests)
    function = prepare()
    while True:
        answers.write(b".")
        answers.flush()
        try:
            pickle.load(requests)
        except EOFError:
            return
        function()


if __name__ == "__main__":
    _serve(sys.stdin.buffer, sys.stdout.buffer)
