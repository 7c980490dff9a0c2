"""Running tasks on Dask: on this computer's cores, or on a cluster that is already up."""

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from tempfile import TemporaryDirectory
from typing import Any

import dask
from distributed import Client, KilledWorker, LocalCluster, as_completed

from napari_mosaic.model.cores import usable_cores
from napari_mosaic.model.errors import MosaicError

CONNECT_SECONDS = 10

# The terminal sends Ctrl+C to the workers too, but it is for the client to stop them.
_IGNORE_CTRL_C = "import signal; signal.signal(signal.SIGINT, signal.SIG_IGN)"
_LOCAL = {
    # No status pages: the scheduler and its workers serve nothing but their own protocol.
    "distributed.scheduler.http.routes": [],
    "distributed.worker.http.routes": [],
    "distributed.worker.profile.enabled": False,
    # Dask closes a worker that takes longer than this to restart, and then waits for it for ever.
    "distributed.deploy.lost-worker-timeout": "1000 days",
    # Dask's setting would hand every freed image back to the system, to be faulted in again.
    "distributed.nanny.pre-spawn-environ.MALLOC_TRIM_THRESHOLD_": None,
}


@contextmanager
def connect(scheduler: str | None, workers: int | None, tasks: int) -> Iterator[Client]:
    """A client of `scheduler`, or of new processes that only this one can talk to."""
    with ExitStack() as stack:
        if scheduler is None:
            scratch = stack.enter_context(TemporaryDirectory(ignore_cleanup_errors=True))
            stack.enter_context(dask.config.set({**_LOCAL, "temporary-directory": scratch}))
            cluster = LocalCluster(
                n_workers=min(workers or usable_cores(), tasks),
                threads_per_worker=1,
                host="127.0.0.1",
                # Loopback is open to every user of the computer. This asks for a throwaway key.
                security=True,
                # The scheduler opens an HTTP port even with no dashboard; leave 8787 to others.
                dashboard_address="127.0.0.1:0",
                scheduler_kwargs={"dashboard": False},
                # A worker that is paused at a limit would wait for ever: it holds nothing to spill.
                memory_limit=0,
                preload=[_IGNORE_CTRL_C],
                silence_logs=logging.CRITICAL,
            )
            yield stack.enter_context(Client(stack.enter_context(cluster), set_as_default=False))
            return
        try:
            client = Client(scheduler, timeout=CONNECT_SECONDS, set_as_default=False)
        except (OSError, ValueError) as error:
            raise MosaicError(f"No Dask scheduler answers at {scheduler}: {error}") from error
        yield stack.enter_context(client)


def run_all(
    client: Client, function: Callable[..., Any], calls: Sequence[tuple]
) -> Iterator[tuple[int, Any]]:
    """Yield (index, result) as each call ends; the result of one that failed is its exception.

    Dask reruns the task of a worker that dies, but gives up on every task that was on several
    such workers. Those are run once more, alone, so that only the one that kills them fails.
    """
    futures = {
        client.submit(function, *call, pure=False): index for index, call in enumerate(calls)
    }
    suspects = []
    for future in as_completed(futures, loop=client.loop):
        outcome = _outcome(future)
        if isinstance(outcome, KilledWorker):
            suspects.append(futures[future])
        else:
            yield futures[future], outcome
        future.release()
    for index in suspects:
        outcome = _outcome(client.submit(function, *calls[index], pure=False))
        if isinstance(outcome, KilledWorker):
            outcome = MosaicError("Every worker that tried it died, perhaps for lack of memory")
        yield index, outcome


def _outcome(future: Any) -> Any:
    try:
        return future.result()
    except Exception as error:
        return error
