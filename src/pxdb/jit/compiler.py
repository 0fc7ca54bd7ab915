"""Turns LLVM text into callable machine code, through a cache in memory and one on disk."""

import atexit
import ctypes
import os
import sys
import tempfile
import threading
import weakref
from collections.abc import Callable, Mapping
from contextlib import suppress
from enum import Enum
from functools import cache, cached_property, lru_cache, partial
from itertools import count
from typing import Any

import llvmlite
import llvmlite.binding as llvm
import xxhash

from pxdb.errors import error
from pxdb.jit import disk_cache
from pxdb.running import check_stop

_KEPT_IN_MEMORY = 2048
_lock = threading.Lock()  # LLVM is not thread-safe, and threads that want the same code must get the same copy
_library_numbers = count()
_BRIEF_TEXT, _LONG_TEXT, _POLL_SECONDS = 1 << 16, 1 << 20, 0.02
_LIBRARIES_PER_LINKER = 1024

# A child that is forked in the middle of a compile would find the lock held for ever.
os.register_at_fork(before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release)


class Effort(Enum):
    QUICK = 0  # for few rows, where compiling is the greater cost
    TUNED = 1


class Compiled:
    """Loaded machine code. It is unloaded when the last reference goes."""

    def __init__(self, library: Any, linker: Any, imports: tuple["Compiled", ...]) -> None:
        self._imports = imports
        weakref.finalize(self, lambda _: library.close(), linker).atexit = False  # the linker must outlast it
        self.address: int = library["main"]
        self._entries: dict[int, Any] = {}

    def call(self, *args: int) -> int:
        """Run it without the GIL."""
        if (entry := self._entries.get(len(args))) is None:
            entry = self._entries[len(args)] = ctypes.CFUNCTYPE(*[ctypes.c_int64] * (len(args) + 1))(self.address)
        return entry(*args)  # type: ignore[no-any-return]

    @cached_property
    def call_briefly(self) -> Callable[[int], int]:
        """Run it on one argument, and keep the GIL: for little work, passing that between threads costs more."""
        return ctypes.PYFUNCTYPE(ctypes.c_int64, ctypes.c_int64)(self.address)


@cache
def _host() -> tuple[str, str]:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    return llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten()


def has_avx512() -> bool:
    """Whether one instruction packs or permutes the lanes of a SIMD word."""
    return "+avx512vl" in _host()[1]


@cache
def _machine(effort: Effort) -> Any:
    cpu, features = _host()
    target = llvm.Target.from_triple(llvm.get_process_triple())
    return target.create_target_machine(cpu, features, opt=effort.value, reloc="pic", codemodel="small")


@lru_cache(1)
def _linker(generation: int) -> Any:
    """A linker never frees all that it knew of a library, so each in turn is left to go with the last of its own."""
    _host()
    # JITLink keeps a module's sections together. The older linker aborts when they land over 2 GB apart.
    return llvm.create_lljit_compiler(use_jit_link=True, suppress_errors=True)


def compile_function(text: str, effort: Effort, imports: Mapping[str, Compiled]) -> Compiled:
    """The function `main` of a module, linked to the routines that it calls."""
    routines = tuple(imports.items())
    if len(text) >= _LONG_TEXT:
        image = _image(text, effort, _object_code_from_child)
        return _in_turn(partial(_linked, image, routines), is_brief=True)
    return _in_turn(partial(_compiled, text, effort, routines), is_brief=len(text) < _BRIEF_TEXT)


def _in_turn(compile: Callable[[], Compiled], *, is_brief: bool) -> Compiled:
    if is_brief and _lock.acquire(timeout=_POLL_SECONDS):
        try:
            return compile()
        finally:
            _lock.release()
    # LLVM cannot be interrupted, so a longer compile gets a thread, and a cancelled statement leaves it to finish.
    outcome: list[Compiled | BaseException] = []

    def work() -> None:
        try:
            with _lock:
                outcome.append(compile())
        except BaseException as failure:
            outcome.append(failure)

    thread = threading.Thread(target=work, name="pxdb compiler", daemon=True)
    thread.start()
    while not outcome:
        check_stop()
        thread.join(_POLL_SECONDS)
    if isinstance(outcome[0], BaseException):
        raise outcome[0]
    return outcome[0]


@atexit.register
def _await_compiler() -> None:
    """LLVM must not be at work while the process takes it apart."""
    with _lock:
        pass


@lru_cache(_KEPT_IN_MEMORY)
def _compiled(text: str, effort: Effort, imports: tuple[tuple[str, Compiled], ...]) -> Compiled:
    return _linked(_image(text, effort, _object_code), imports)


def _image(text: str, effort: Effort, make: Callable[[str, Effort], bytes]) -> bytes:
    key = xxhash.xxh3_128_hexdigest(f"{_host()} {llvmlite.__version__} {effort} {text}".encode())
    if (image := disk_cache.read(key)) is None:
        disk_cache.write(key, image := make(text, effort))
    return image


def _linked(image: bytes, imports: tuple[tuple[str, Compiled], ...]) -> Compiled:
    linker = _linker((number := next(_library_numbers)) // _LIBRARIES_PER_LINKER)
    builder = llvm.JITLibraryBuilder().add_object_img(image).add_current_process().export_symbol("main")
    for name, routine in imports:
        builder.import_symbol(name, routine.address)
    try:
        library = builder.link(linker, f"kernel{number}")
    except RuntimeError as cause:
        raise error(600, f"internal error: a kernel does not link: {cause}") from cause
    return Compiled(library, linker, tuple(routine for _, routine in imports))


def _object_code(text: str, effort: Effort) -> bytes:
    machine = _machine(effort)
    with llvm.create_context() as context, llvm.parse_assembly(text, context) as module:
        module.triple, module.data_layout = machine.triple, str(machine.target_data)
        module.verify()
        if effort is Effort.TUNED:
            # The emitter hoists and vectorises for itself, so LLVM's costly passes would find little to do.
            passes = llvm.create_new_function_pass_manager()
            passes.add_sroa_pass()
            passes.add_simplify_cfg_pass()
            passes.add_loop_rotate_pass()
            builder = llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options(speed_level=1))
            passes.run(module.get_function("main"), builder)
        return bytes(machine.emit_object(module))


def _object_code_from_child(text: str, effort: Effort) -> bytes:
    """In this process, so long a compile would hold up those of all other sessions, and could not be cancelled."""
    from subprocess import PIPE, Popen, TimeoutExpired

    command = [sys.executable, "-P", "-c", f"import {__name__} as compiler; compiler._serve()", effort.name]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    with tempfile.TemporaryFile() as source:
        source.write(text.encode())
        source.seek(0)
        with Popen(command, stdin=source, stdout=PIPE, stderr=PIPE, env=environment, start_new_session=True) as child:
            try:
                while child.returncode is None:
                    check_stop()
                    with suppress(TimeoutExpired):
                        image, complaint = child.communicate(timeout=_POLL_SECONDS)
            finally:
                child.kill()
    if child.returncode or not image:
        raise error(600, f"internal error: a kernel does not compile: {complaint.decode(errors='replace')[-500:]}")
    return image


def _serve() -> None:
    sys.stdout.buffer.write(_object_code(sys.stdin.buffer.read().decode(), Effort[sys.argv[1]]))
