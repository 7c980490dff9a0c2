"""Campaigns on real dask.distributed clusters, started on loopback."""

import os
import socket
import ssl
from contextlib import suppress
from functools import partial

import dask
import psutil
import pytest
import tifffile

import napari_mosaic as nm
from napari_mosaic.batch import cluster
from napari_mosaic.batch.campaign import run_campaign
from napari_mosaic.batch.recipe import Recipe


@pytest.fixture(scope="module")
def client():
    with (
        dask.config.set({"distributed.scheduler.allowed-failures": 1}),
        cluster.connect(None, workers=2, tasks=2) as client,
    ):
        yield client


def test_the_local_cluster_listens_on_loopback_only_and_has_no_dashboard(client):
    processes = [os.getpid(), *client.run(os.getpid).values()]
    listening = [
        connection.laddr
        for pid in processes
        for connection in psutil.Process(pid).net_connections()
        if connection.status == psutil.CONN_LISTEN
    ]
    assert len(listening) >= 3
    assert {address.ip for address in listening} == {"127.0.0.1"}
    assert not client.cluster.scheduler.http_application.applications


def test_nobody_without_the_key_gets_in(client):
    stranger = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    stranger.check_hostname, stranger.verify_mode = False, ssl.CERT_NONE
    client.wait_for_workers(2)
    workers = client.cluster.scheduler.workers.values()
    addresses = [client.scheduler.address, *(a for w in workers for a in (w.address, w.nanny))]
    for address in addresses:
        assert address.startswith("tls://127.0.0.1:")
        with (
            socket.create_connection(("127.0.0.1", int(address.split(":")[-1])), 20) as plain,
            suppress(ssl.SSLError, ConnectionError),
            stranger.wrap_socket(plain) as channel,
        ):
            assert channel.recv(1) == b""  # Whoever gets in is sent Dask's greeting.


def test_a_killed_worker_loses_nothing(client, shoot, shows, tmp_path, monkeypatch):
    monkeypatch.setattr(cluster, "Client", partial(cluster.Client, security=client.security))
    runs = [tmp_path / f"run{number}.tif" for number in range(9)]
    for number, path in enumerate(runs):
        nm.write(path, shoot(number))
    runs[4].write_bytes(runs[4].read_bytes()[:5000])
    client.wait_for_workers(2)
    victim = psutil.Process(min(client.run(os.getpid).values()))

    def kill(summary, done, total):
        if done == 1:
            victim.kill()

    summaries = run_campaign(
        runs,
        tmp_path / "out",
        Recipe(nm.Settings("tv")),
        scheduler=client.scheduler.address,
        progress=kill,
    )
    assert not victim.is_running() or victim.status() == psutil.STATUS_ZOMBIE
    assert [summary.status == "restored" for summary in summaries] == [n != 4 for n in range(9)]
    for number in (0, 1, 2, 3, 5, 6, 7, 8):
        assert shows(tifffile.imread(tmp_path / f"out/run{number}.tif"), shoot(number))


def test_only_the_task_that_kills_its_workers_fails(client):
    def task(number):
        return os._exit(1) if number == 0 else number

    outcomes = dict(cluster.run_all(client, task, [(number,) for number in range(6)]))
    assert "died" in str(outcomes.pop(0))
    assert outcomes == {number: number for number in range(1, 6)}


def test_a_scheduler_that_does_not_answer_is_one_plain_error(monkeypatch):
    monkeypatch.setattr(cluster, "CONNECT_SECONDS", 0.2)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{closed.getsockname()[1]}"
        with (
            pytest.raises(nm.MosaicError, match="No Dask scheduler answers"),
            cluster.connect(address, None, 1),
        ):
            pass
