"""Sending notifications to the Apprise URLs that people enter. Imports no Django."""

import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from urllib.parse import urlsplit

from admin_policy.errors import BadInput

SENDER = Path(__file__).with_name("notifier_process.py")
TIMEOUT_SECONDS = 30
PARALLEL_SENDS = 4
MAX_URL = 2000

LOCAL_SCHEMES = {
    *("blink1", "cups", "cupss", "dbus", "gio", "glib", "gnome"),
    *("kde", "macosx", "qt", "swiftdialog", "syslog", "windows"),
}
FILE_OPTIONS = ("keyfile", "subfile", "pgpkey", "pgppub", "pgpprv")


def check_url(url: str) -> str:
    """A label for the URL that is safe to show."""
    import apprise  # Slow to import, and most processes never need it.
    from apprise.manager_plugins import NotificationManager
    from apprise.plugins import url_to_dict

    url = url.strip()
    if len(url) > MAX_URL or not url.isprintable():
        raise BadInput(f"Enter one URL of at most {MAX_URL} characters.")
    scheme = url.partition("://")[0].lower()
    if scheme in LOCAL_SCHEMES:
        raise BadInput(f"{scheme}:// would notify the server's own machine, not you.")
    if scheme not in ("http", "https") and scheme not in NotificationManager():  # type: ignore[no-untyped-call]
        raise BadInput("Apprise knows no such service. Use a URL like ntfys://host/topic.")
    try:
        options = (url_to_dict(url) or {}).get("qsd", {})  # type: ignore[no-untyped-call]
        for name in FILE_OPTIONS:
            if options.get(name):
                raise _names_a_file(name)
        service = apprise.Apprise.instantiate(url)
        if service is None:
            raise BadInput("Apprise cannot use this URL. Check it against the service's format.")
        private_form = urlsplit(service.url(privacy=True))  # type: ignore[no-untyped-call]
    except (ValueError, TypeError):
        raise BadInput("This URL is malformed.") from None
    # To some services a template is a file, and to others an id.
    template = getattr(service, "template", None)
    if options.get("template") and isinstance(template, apprise.AppriseAttachment):
        raise _names_a_file("template")
    # The privacy form keeps paths and topic names, which are often the whole secret.
    host = private_form.netloc.rpartition("@")[2]
    return f"{service.service_name} ({private_form.scheme}://{host if '.' in host else '…'})"


def send(urls: list[str], title: str, body: str, allowed_networks: list[str]) -> list[str]:
    """For each URL, "" if it was delivered, else the cause."""
    with ThreadPoolExecutor(PARALLEL_SENDS) as pool:
        return list(pool.map(lambda url: _send_one(url, title, body, allowed_networks), urls))


def _names_a_file(option: str) -> BadInput:
    return BadInput(f"The {option} option names a file, and notifications cannot read files.")


def _send_one(url: str, title: str, body: str, allowed_networks: list[str]) -> str:
    request = {"url": url.strip(), "title": title, "body": body, "networks": allowed_networks}
    bundle = os.environ.get("SSL_CERT_FILE")
    try:
        check_url(url)
        finished = subprocess.run(
            [sys.executable, "-I", "-B", SENDER],
            input=json.dumps(request),
            env={"SSL_CERT_FILE": bundle} if bundle else {},
            cwd="/",
            capture_output=True,
            text=True,
            timeout=TIMEOUT_SECONDS,
            check=True,
        )
    except BadInput as refusal:
        return str(refusal)
    except subprocess.TimeoutExpired:
        return f"The service did not answer within {TIMEOUT_SECONDS} seconds."
    except (subprocess.CalledProcessError, OSError):
        return "The program that sends notifications failed."  # Its output may quote the URL.
    return finished.stdout.strip()
