"""Horovod's launcher, kept to loopback where every host is this one. Set-up installs it as `horovodrun`.

Horovod's own servers listen on every interface, with no authentication, whatever its flags say.
"""

import os
import signal
import sys
import threading
from collections.abc import Callable
from typing import Any

from horovod.runner import launch
from horovod.runner.common.util import env, hosts
from horovod.runner.common.util import network as services
from horovod.runner.http import http_server
from horovod.runner.util import network

LOOPBACK = "127.0.0.1"


def keep_to_loopback() -> None:
    def find_port(start: Callable[[tuple[str, int]], Any]) -> tuple[Any, int]:
        server = start((LOOPBACK, 0))
        return server, server.socket.getsockname()[1]

    http_server.find_port = services.find_port = find_port


def main() -> None:
    arguments = launch.parse_args()
    if launch._is_elastic(arguments):
        sys.exit("Elastic mode is refused: it lets anyone who can reach the launcher run code (CVE-2024-10190).")
    named = hosts.parse_host_files(arguments.hostfile) if arguments.hostfile else arguments.hosts
    if not named or not network.filter_local_addresses(hosts.parse_hosts_and_slots(named)[0]):
        keep_to_loopback()
        arguments.nics = network.get_local_intfs()
        # Local workers inherit the environment. Horovod would also spell it, credentials too, on their command lines.
        env.is_exportable = lambda name: name == "PYTHONUNBUFFERED"
    if os.environ.pop("RA_NGCF_END_WITH_STDIN", None):
        threading.Thread(target=_end_with_stdin, daemon=True).start()
    try:
        launch._run(arguments)
    except RuntimeError as error:
        sys.exit(" ".join(str(error).split()))


def _end_with_stdin() -> None:
    """`ra-ngcf train` holds the other end, so that killing it ends the workers too."""
    os.read(0, 1)
    os.kill(os.getpid(), signal.SIGTERM)


if __name__ == "__main__":
    main()
