"""Parameters, and the limits of the machine that their defaults come from."""

import pytest
from support import one, run

import pxdb
from pxdb.state import machine


def value(con, name):
    return one(con, "select value from v$parameter where name = :1", name)


def test_scope_decides_what_changes_now_and_what_lasts(db):
    names = ("parallel_max_servers", "parallel_servers_target", "parallel_execution_message_size", "cpu_count")
    with pxdb.connect(db) as con:
        run(con, "alter system set cpu_count = 3", "alter system set parallel_max_servers = 50 scope = memory")
        run(con, "alter system set parallel_execution_message_size = 4096 scope = spfile")
        assert [value(con, name) for name in names] == ["50", "24", "16384", "3"]
    with pxdb.connect(db) as con:
        assert [value(con, name) for name in names] == ["128", "24", "4096", "3"]
        run(con, "alter system reset cpu_count")
    with pxdb.connect(db) as con:
        assert value(con, "cpu_count") == str(machine.cores())


def test_a_system_change_reaches_sessions_that_have_not_set_their_own(con, other):
    run(con, "alter session set parallel_degree_policy = manual", "alter system set parallel_degree_policy = limited")
    assert [value(each, "parallel_degree_policy") for each in (con, other)] == ["MANUAL", "LIMITED"]


def test_the_memory_limit_sends_work_to_temporary_files(loaded):
    run(loaded, "alter system set pga_aggregate_limit = 1M")
    assert one(loaded, "select /*+ monitor */ count(distinct id * 1000003) from t") == 200_000
    usage = "from v$sql_plan_monitor where workarea_max_mem <= 1048576 and workarea_max_tempseg > 0"
    assert one(loaded, f"select count(*) {usage} and plan_line_id = 0") == 1


@pytest.mark.parametrize(
    "files",
    [
        {"proc/self/cgroup": "0::/a/b", "a/b/cpu.max": "max 100000", "a/cpu.max": "50000 100000", "memory.max": "4096"},
        {
            "proc/self/cgroup": "3:cpu,cpuacct:/gone\n2:memory:/a",
            "cpu,cpuacct/cpu.cfs_quota_us": "100000",
            "cpu,cpuacct/cpu.cfs_period_us": "100000",
            "memory/a/memory.limit_in_bytes": "4096",
        },
    ],
)
def test_container_limits_count(tmp_path, files):
    for name, text in files.items():
        path = tmp_path / (name if name.startswith("proc") else f"sys/fs/cgroup/{name}")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    assert (machine.cores(tmp_path), machine.memory(tmp_path)) == (1, 4096)
