"""moto as a server: `python -m tests.support.s3 HOST PORT FILE`. It fails while FILE exists."""

import logging
import sys
from pathlib import Path

from moto.server import create_backend_app
from werkzeug.serving import run_simple
from werkzeug.wrappers import Response


def main(host, port, outage):
    moto = create_backend_app("s3")
    failure = Response("<Error><Code>InternalError</Code></Error>", 500)

    def application(environ, start_response):
        return (failure if Path(outage).exists() else moto)(environ, start_response)

    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    run_simple(host, int(port), application, threaded=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
