import base64
import subprocess
from pathlib import Path

from tests.support.environment import clean_environment

IDENTITY = ["-c", "user.name=Test", "-c", "user.email=test@example.test", "-c", "safe.directory=*"]
FILES = {"README.md": "# Demo\n", "greet.py": 'def greet():\n    return "helo"\n'}
PNG = base64.b64decode(
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAIAAACQd1PeAAAADElEQVR4nGP4z8AAAAMBAQDJ/pLvAAAAAElFTkSuQmCC"
)


def git(repo, *arguments):
    command = ["git", *IDENTITY, "-C", str(repo), *arguments]
    done = subprocess.run(command, env=clean_environment(), capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def commit(repo, files, message="Change files"):
    for name, content in files.items():
        path = Path(repo, name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(content)
    git(repo, "add", "--all")
    git(repo, "commit", "--quiet", "--message", message)
    return git(repo, "rev-parse", "HEAD")


def make_repo(path, files=FILES, branch="main"):
    path.mkdir(parents=True)
    git(path, "init", "--quiet", f"--initial-branch={branch}")
    if files:
        commit(path, files, "First commit")
    return path


def branches(repo):
    return git(repo, "for-each-ref", "--format=%(refname:short)", "refs/heads").split()
