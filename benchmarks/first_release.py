"""The first release as a contender: built from the git history, and run in its own process."""

import os
import pickle
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

from timing import timer

COMMIT = "68db9ae"
SITE = Path(sys.prefix) / f"orthofeat-{COMMIT}"


def install():
    if SITE.is_dir():
        return
    with tempfile.TemporaryDirectory() as folder:
        archive = Path(folder) / "orthofeat.tar"
        export = ["git", "archive", "--prefix=orthofeat/", "--output", archive, COMMIT]
        subprocess.run(export, cwd=Path(__file__).parents[1], check=True)
        pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--target", SITE]
        subprocess.run([*pip, archive], check=True)


@contextmanager
def contender(prepare):
    """`prepare` is pickled, and called there to make the function that is timed."""
    install()
    environment = {**os.environ, "PYTHONPATH": str(SITE)}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, __file__], env=environment, **pipes) as worker:

        def ask(message=None):
            pickle.dump(message, worker.stdin)
            worker.stdin.flush()
            return pickle.load(worker.stdout)

        ask(prepare)
        yield ask


def _serve(requests, answers):
    run = timer(pickle.load(requests)())
    seconds = 0.0
    while True:
        pickle.dump(seconds, answers)
        answers.flush()
        try:
            pickle.load(requests)
        except EOFError:
            return
        seconds = run()


if __name__ == "__main__":
    _serve(sys.stdin.buffer, sys.stdout.buffer)
