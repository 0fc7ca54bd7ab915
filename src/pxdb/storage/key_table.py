"""A hash table over many keys, so that checking other keys against them takes time in proportion to their number."""

from collections.abc import Sequence

import numpy as np

from pxdb.catalog.objects import TableColumn
from pxdb.jit.emitter import Emitter, routine
from pxdb.jit.values import I64, Value
from pxdb.running import stoppable
from pxdb.runtime.memory import running_workspace
from pxdb.storage.hashing import long_hash
from pxdb.storage.ranks import among, paired_ranks, sorting_order
from pxdb.types import encoding, encoding_text
from pxdb.types.forms import Text
from pxdb.types.vectors import Array, Vector, address_of

_ROWS_AT_ONCE = 1 << 17
_AHEAD = 16


def _slot_for(code: Emitter, slots: Value, size: Value, row_bits: Value, hashes: Value, place: Value) -> Value:
    """A slot holds the low bits of a hash above a row's number, from 1. This finds those bits, or an empty slot."""

    def home(hashed: Value) -> Value:
        return hashed.shift_right(code.intrinsic("ctlz", size - 1))

    code.prefetch(slots + home(code.load(I64, hashes, place + _AHEAD)) * 8)
    hashed = code.load(I64, hashes, place)
    slot = code.variable(I64, home(hashed))
    with code.loop() as probing:
        entry = code.load(I64, slots, slot.get())
        probing.leave_if((entry == 0) | ((entry ^ hashed << row_bits).shift_right(row_bits) == 0))
        slot.set(slot.get() + 1 & size - 1)
    return slot.get()


@routine((I64,) * 6, (I64,))
def _insert(
    code: Emitter, slots: Value, size: Value, row_bits: Value, hashes: Value, count: Value, first: Value
) -> None:
    with code.count(0, count) as place:
        entry = code.load(I64, hashes, place) << row_bits | first + place + 1
        code.store(entry, slots, _slot_for(code, slots, size, row_bits, hashes, place))
    code.finish(0)


@routine((I64,) * 5, (I64,))
def _look_up(code: Emitter, slots: Value, size: Value, row_bits: Value, hashes: Value, count: Value) -> None:
    """Put a row's number, or 0, in the place of each hash."""
    with code.count(0, count) as place:
        entry = code.load(I64, slots, _slot_for(code, slots, size, row_bits, hashes, place))
        code.store(entry & (1 << row_bits) - 1, hashes, place)
    code.finish(0)


class KeyTable:
    """The keys come in pieces, each a vector for each column. NULLs are equal."""

    def __init__(self, pieces: Sequence[Sequence[Vector]], columns: Sequence[TableColumn]) -> None:
        self._pieces, self._types = pieces, [column.type for column in columns]
        self._starts = np.cumsum([0, *(len(piece[0]) for piece in pieces)])
        rows = int(self._starts[-1])
        self._slots = running_workspace().array(1 << (rows * 4 // 3 + 1).bit_length(), np.uint64, zeroed=True)
        self._shape = address_of(self._slots), len(self._slots), rows.bit_length()
        for piece, start in zip(pieces, self._starts.tolist(), strict=False):
            hashes = long_hash(piece)
            _insert(*self._shape, address_of(hashes), len(hashes), start)

    def holds(self, keys: Sequence[Vector]) -> Array:
        """A mask of those that are in the table."""
        held, doubtful = np.zeros(len(keys[0]), bool), np.zeros(len(keys[0]), bool)
        for start in stoppable(range(0, len(held), _ROWS_AT_ONCE)):
            rows = long_hash([vector.slice(start, start + _ROWS_AT_ONCE) for vector in keys])
            _look_up(*self._shape, address_of(rows), len(rows))
            if len(places := np.flatnonzero(rows)):
                same = self._equal(keys, places + start, rows[places].view(np.int64) - 1)
                held[places + start], doubtful[places + start] = same, ~same
        # Keys with the same hash bits share one slot, which speaks for only one of them.
        if len(places := np.flatnonzero(doubtful)):
            wanted = [encoding.take(vector, places) for vector in keys]
            for piece in stoppable(self._pieces):
                held[places] |= among(*paired_ranks(wanted, piece, self._types))
        return held

    def _equal(self, keys: Sequence[Vector], places: Array, rows: Array) -> Array:
        """Whether the key at each place is that of each row."""
        order, same = sorting_order(rows.view(np.uint64)), np.ones(len(rows), bool)
        places, rows = places[order], rows[order]
        bounds = np.searchsorted(rows, self._starts)
        for number in np.flatnonzero(np.diff(bounds)).tolist():
            part = slice(bounds[number], bounds[number + 1])
            for ours, theirs, type in zip(keys, self._pieces[number], self._types, strict=True):
                a, b = encoding.take(ours, places[part]), encoding.take(theirs, rows[part] - self._starts[number])
                if isinstance(a.form, Text) or isinstance(b.form, Text):
                    same[order[part]] &= _equal_texts(a, b)
                else:
                    same[order[part]] &= np.equal(*paired_ranks([a], [b], [type]))
        return same


def _equal_texts(a: Vector, b: Vector) -> Array:
    import pyarrow as pa
    import pyarrow.compute as pc

    same = pc.equal(*(encoding_text.as_binary(encoding.decode(vector)) for vector in (a, b)))
    return encoding_text.arrow_values(same.cast(pa.uint8()), np.bool_)
