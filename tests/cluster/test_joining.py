"""The ways to put a database on a cluster, and the rule that only TLS may leave the machine."""

import os
import re
import subprocess
import sys
from types import SimpleNamespace
from unittest.mock import Mock

import dask
import oracledb
import pytest
from cluster.support import ROWS, used
from command_line import pxdb_command
from distributed import LocalCluster, Security
from support import one

import pxdb
from pxdb.cluster import local, members

INSTANCES = "select count(*) from gv$instance"


def test_the_shell(db, workers):
    done = pxdb_command("sql", "-S", "--cluster", workers.scheduler_address, db, stdin=f"{INSTANCES};")
    assert done.exit_code == 0 and re.search(r"^ +3$", done.output, re.MULTILINE)


def test_the_server(db, workers):
    command = [sys.executable, "-m", "pxdb", "serve", db, "--port", "0", "--cluster", workers.scheduler_address]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, text=True, env={**os.environ, "PXDB_PASSWORD": "T1"}
    ) as server:
        try:
            address = re.search(r"127\.0\.0\.1:\d+/pxdb", server.stdout.readline())[0]
            with oracledb.connect(user="pxdb", password="T1", dsn=address) as client:
                assert one(client, INSTANCES) == 3
        finally:
            server.terminate()
    assert server.returncode == 0


def test_the_demo():
    done = pxdb_command("demo", "--rows", 20_000, "--instances", 2)
    assert done.exit_code == 0 and "2:P000" in done.output


@pytest.mark.parametrize("address", ["tcp://192.0.2.1:8786", "scheduler.invalid:8786", "tcp://[::]:1", "ws://[::1]:1"])
def test_only_tls_may_leave_the_machine(address):
    with pytest.raises(ValueError, match=r"needs TLS|neither"):
        members.check_transport(address)
    for allowed in ("tls://192.0.2.1:8786", "tcp://127.0.0.1:8786", "localhost:8786", "tcp://[::1]:8786"):
        members.check_transport(allowed)


def test_the_rule_holds_for_the_scheduler_and_for_each_worker(db, workers, monkeypatch):
    """The cluster is on loopback, but 127.0.0.1 is made to count as another machine."""
    monkeypatch.setattr(members, "ipaddress", SimpleNamespace(ip_address=lambda _: SimpleNamespace(is_loopback=False)))
    address = workers.scheduler_address
    with pytest.raises(pxdb.OperationalError, match=r"ORA-29702.* worker .* is refused: .* needs TLS"):
        pxdb.connect(db, cluster=address.replace("127.0.0.1", "localhost"))
    monkeypatch.setattr(members, "Client", client := Mock(side_effect=OSError("it was dialled")))
    with pytest.raises(pxdb.OperationalError, match=r"ORA-29702.* cannot use the scheduler: .* needs TLS"):
        pxdb.connect(db, cluster=address)
    assert not client.called
    with pytest.raises(pxdb.OperationalError, match="it was dialled"):
        pxdb.connect(db, cluster=address.replace("tcp", "tls"))


def test_a_cluster_with_tls(db, tmp_path):
    """Rows go between the workers too. A coordinator with another authority's certificate is refused."""

    def settings(name, security):
        (path := tmp_path / name).write_text(security.tls_client_key + security.tls_client_cert)
        return {f"distributed.comm.tls.{key}": str(path) for key in ("ca-file", "client.cert")}

    ours = Security.temporary()
    loopback = local._LOOPBACK | {"protocol": "tls://"}
    with LocalCluster(n_workers=2, threads_per_worker=1, processes=False, security=ours, **loopback) as cluster:
        address = cluster.scheduler_address
        with dask.config.set(settings("ours.pem", ours)), pxdb.connect(db, cluster=address) as connection:
            connection.load("notes", {"note": [f"note {n // 2}" for n in range(ROWS)]})
            groups = "select /*+ parallel(4) no_gby_pushdown */ count(*) from (select note from notes group by note)"
            assert one(connection, groups) == ROWS // 2 and used(connection) == {1, 2, 3}
        for wrong in ({}, settings("theirs.pem", Security.temporary())):
            with dask.config.set(wrong), pytest.raises(pxdb.OperationalError, match="ORA-29702"):
                pxdb.connect(db, cluster=address)
