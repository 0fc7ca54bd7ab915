"""One instance's part in a DFO tree, and the report that it makes to the coordinator."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from time import perf_counter
from typing import Any, NamedTuple

from pxdb.cluster.exchange import for_travel
from pxdb.cluster.job import Job
from pxdb.cluster.mirror import Described
from pxdb.cluster.span import Span
from pxdb.operators.context import Adaptation
from pxdb.operators.dispatch import open_plan
from pxdb.operators.exchange import queue_end
from pxdb.operators.granules import GranuleSource
from pxdb.operators.output import Held, Place, Spool, write_chunks
from pxdb.operators.result import Chunk
from pxdb.operators.run import Run, Worker
from pxdb.operators.stream import Branch
from pxdb.planner.expressions import Column
from pxdb.planner.optimizer.instances import on_servers
from pxdb.planner.plan import Gather, Scan
from pxdb.planner.plan_writes import Rebuild
from pxdb.px.server import RemoteServer
from pxdb.runtime.table_queue import HOME, QueueStatistics
from pxdb.storage.recipes import Recipe
from pxdb.storage.relation import Relation
from pxdb.types.forms import Form, Scalar


class Assignment(NamedTuple):
    """What a guest makes its site from."""

    recipe: Recipe
    tables: list[int]  # tokens
    services: list[Hashable]
    prefix: str


class Order(NamedTuple):
    """What a guest needs to start its part."""

    session: tuple[int, int, str]  # the coordinator's SID, serial number and user
    degrees: dict[int, int]
    assignment: Assignment | None  # if it is to write
    addresses: Mapping[int, str] = {}
    plan: int | None = None  # a token. A load has none, and needs none of the rest
    tables: Sequence[int] = ()  # a token for each of `relations_of` the plan
    columns: Sequence[int] = ()  # the places of those that the coordinator wants
    keeps_order: bool = True
    parameters: Mapping[str, Scalar] = {}
    filters: Mapping[int, Any] = {}  # that joins above the tree have built


class RemotePipeline(NamedTuple):
    """A PipelineRun, with its nodes by their places in the tree, and its times from the start of the job."""

    server: str
    nodes: list[int | None]
    output_rows: list[int]
    started: float
    ended: float
    adaptation: Adaptation | None
    input_rows: int


@dataclass(eq=False)
class Report:
    bytes_sent: int = 0
    servers: Sequence[RemoteServer] = ()
    forms: tuple[Form, ...] = ()
    granule_digest: int = 0
    queues: Sequence[QueueStatistics] = ()
    pipelines: Sequence[RemotePipeline] = ()
    made: Sequence[tuple[Described | None, Any]] = ()
    rows_written: int = 0


def relations_of(gather: Gather) -> list[Relation]:
    """Those that its servers scan. A rebuild's writer does its own reading."""
    nodes = () if isinstance(gather.child, Rebuild) else on_servers(gather)
    return list(dict.fromkeys(node.relation for node in nodes if isinstance(node, Scan)))


def stretch_of(job: Job) -> tuple[Fraction, Fraction]:
    """Where this instance's share of some work starts and ends, if each server has as much."""
    return Fraction(job.first, job.degree), Fraction(job.first + job.degrees[job.node.number], job.degree)


class _Spool(Spool):
    """Its places order the chunks of all instances: by granule if they shared one list, and otherwise by instance."""

    first = 0

    def begin(self, branch: Branch) -> None:
        super().begin(branch)
        is_shared = self._is_marking and isinstance(branch.source, GranuleSource) and branch.source.stretches
        self._offset = 0 if is_shared else self.first << 32

    def consume(self, worker: Worker, place: Place, chunk: Chunk) -> None:
        branch, position, number = place
        super().consume(worker, (branch, position + self._offset, number), chunk)


def run_part(run: Run, span: Span, gather: Gather, columns: Sequence[Column]) -> tuple[tuple[Form, ...], list[Held]]:
    """The rows of this instance's servers."""
    stream = open_plan(run, gather.child, frozenset(columns))
    for branch in stream:
        if branch.source.feeder is not None:
            branch.source.feeder.buffer()
    model = for_travel(stream, columns, gather.rows)
    spool = _Spool(run, model, columns, parks=False, by_granule=run.keeps_order and not gather.ordered)
    ends, opened, spool.first = queue_end(run, gather.tree, gather.queue, "Producer"), perf_counter(), span.first
    write_chunks(run, stream, spool)
    chunks = spool.take()
    for held in chunks:
        ends[held.worker].count(held.chunk.rows, held.size, held.size // run.execution.message_bytes + 1)
    for end in ends:
        end.open_seconds, end.remote_messages = perf_counter() - opened, end.messages * (span.instance != HOME)
    return spool.forms, chunks
