"""`labelsieve run`: the daemon as a process, with its signals and HTTP endpoints."""

import ctypes
import gc
import os
import platform
import signal
import sys
import threading
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from labelsieve.service.commands.options import Config
from labelsieve.service.commands.setup import configured, stop_on_signals
from labelsieve.streams.errors import UserError

if TYPE_CHECKING:
    from labelsieve.service.daemon.threads import Daemon

_TRIM_THRESHOLD, _MMAP_THRESHOLD = -1, -3
"""Parameters of glibc's mallopt."""

app = typer.Typer()


@app.command()
def run(
    config: Config = None,
    role: Annotated[Literal["all", "scorer", "learner"], typer.Option(help="Which part of the work to do.")] = "all",
    exit_when_idle: Annotated[
        float | None,
        typer.Option(metavar="SECONDS", min=0, help="Stop once all input is done and none has come for this long."),
    ] = None,
) -> None:
    """Run the daemon: score events, request labels and learn from the answers. SIGHUP reloads the budget."""
    stop, reloading = stop_on_signals(), threading.Semaphore(0)
    if hasattr(signal, "SIGHUP"):
        signal.signal(signal.SIGHUP, lambda *_: threading.Thread(target=reloading.release).start())

    import structlog

    settings = configured(config)

    from labelsieve.service.daemon.threads import Daemon
    from labelsieve.service.web.access import write_link
    from labelsieve.service.web.server import serving

    if role != "scorer":
        _prepare_torch()
    _tune_interpreter()
    daemon = Daemon(settings, role, stop)
    with serving(settings, daemon) as served:
        log = structlog.get_logger()
        transport = settings.kafka.bootstrap_servers or str(settings.data_dir)
        log.info("starting", role=role, log=transport, budget=settings.budget, http_port=served.port)
        if served.link and not settings.http.token:
            log.info(
                "to label in the browser, open this or run labelsieve link", page=write_link(settings, served.link)
            )
            # Anything but a terminal may be a log.
            if sys.stdout.isatty():
                print(f"Label in the browser at {served.link}", flush=True)
        threading.Thread(target=_reload_when_asked, args=(reloading, config, daemon), daemon=True).start()
        daemon.run(exit_when_idle)
        log.info("stopped")
        if daemon.abandoned or served.is_waiting():
            # The interpreter cannot shut down cleanly under a thread that is inside torch, or waits for a broker.
            os._exit(0)


@app.command()
def link(config: Config = None) -> None:
    """Print the link to the labelling page. It has the token in it."""
    from labelsieve.service.web.access import labelling_link, stored_token

    settings = configured(config, quiet=True)
    if not (token := stored_token(settings)):
        raise UserError("there is no token: start the daemon here once, or beyond the loopback address set http.token")
    print(labelling_link(settings.http.host, settings.http.port, token))


def _reload_when_asked(asked: threading.Semaphore, config: Path | None, daemon: Daemon) -> None:
    import structlog

    while asked.acquire():
        try:
            daemon.reload(configured(config))
        except UserError as error:
            structlog.get_logger().error("keeping the present settings", cause=str(error))


def _prepare_torch() -> None:
    """Before the roles start: an import in their midst would hold up predictions, and a standby's takeover."""
    import_module("labelsieve.service.daemon.learning_session")
    import torch

    # The matrices are small, and the two roles already keep two cores busy.
    torch.set_num_threads(1)


def _tune_interpreter() -> None:
    # Each torch call gives up the GIL. By default the learner then waits 5 ms for a busy scorer to give it back.
    sys.setswitchinterval(0.0005)
    # Collections need not walk what the imports have left.
    gc.freeze()
    if platform.libc_ver()[0] == "glibc":
        # Left to itself it keeps the model's freed matrices, in pieces that fit nothing later.
        ctypes.CDLL(None).mallopt(_MMAP_THRESHOLD, 12 * 2**20)
        ctypes.CDLL(None).mallopt(_TRIM_THRESHOLD, 64 * 2**20)
