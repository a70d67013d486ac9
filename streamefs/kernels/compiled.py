"""How kernels are compiled, cached and spread over cores."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from itertools import pairwise
from typing import Any, TypeVar, cast

import numba
from llvmlite import ir
from numba.core import cgutils, event
from numba.extending import intrinsic

F = TypeVar("F", bound=Callable[..., Any])

# Word operations that repay waking another thread.
_WORTH_SHARING = 4_000_000


def kernel(function: F, **options: Any) -> F:
    """Compile on first use, without the interpreter lock, and keep the code where a folder is writable."""
    compile_ = partial(
        numba.njit, function, nogil=True, error_model="numpy", no_cfunc_wrapper=True, **options
    )
    try:
        return cast(F, compile_(cache=True))
    except RuntimeError:
        return cast(F, compile_())


def summing_kernel(function: F) -> F:
    """A kernel whose sums may be added up in any order, so that they run on whole vectors."""
    return kernel(function, fastmath={"reassoc", "contract"})


def _popcount(context: Any, word: Any) -> Any:
    return numba.int64(numba.uint64), lambda context, builder, signature, args: builder.ctpop(args[0])


popcount: Callable[[Any], int] = intrinsic(_popcount)


def _prefetch(context: Any, array: Any, position: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, args: Any) -> None:
        start = context.make_array(array)(context, builder, args[0]).data
        address, flag = builder.bitcast(builder.gep(start, [args[1]]), cgutils.voidptr_t), cgutils.int32_t
        kind = ir.FunctionType(ir.VoidType(), [address.type, flag, flag, flag])
        # For reading, into every level of the cache of data.
        call = builder.module.declare_intrinsic("llvm.prefetch", [address.type], kind)
        builder.call(call, [address, flag(0), flag(3), flag(1)])

    return numba.void(array, numba.int64), build


#: Asks for an element of a contiguous array, by its flat position, to be cached. Any position is harmless.
prefetch: Callable[[Any, int], None] = intrinsic(_prefetch)


def _add_pair(context: Any, sums: Any, at: Any, values: Any, place: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, args: Any) -> None:
        pair = ir.VectorType(ir.DoubleType(), 2).as_pointer()
        target, source = (
            builder.bitcast(
                builder.gep(context.make_array(kind)(context, builder, array).data, [position]), pair
            )
            for kind, array, position in ((sums, *args[:2]), (values, *args[2:]))
        )
        builder.store(
            builder.fadd(builder.load(target, align=8), builder.load(source, align=8)), target, align=8
        )

    return numba.void(sums, numba.int64, values, numba.int64), build


#: Adds two neighbouring floats of one contiguous array to two of another, by flat positions, in one go.
add_pair: Callable[[Any, int, Any, int], None] = intrinsic(_add_pair)


def threads() -> int:
    """How many threads count a population: every core, or `NUMBA_NUM_THREADS`."""
    return int(numba.config.NUMBA_NUM_THREADS)


@cache
def _pool(process: int) -> ThreadPoolExecutor:
    # One for each process, as threads don't survive a fork.
    return ThreadPoolExecutor(thread_name_prefix="streamefs")


def in_parallel(run: Callable[[int, int], None], count: int, work: int) -> None:
    """Call `run(start, stop)` on shares of `range(count)`, one a thread if there is enough `work`."""
    shares = min(threads(), count, 1 + work // _WORTH_SHARING)
    if shares <= 1:
        run(0, count)
        return
    first, *rest = pairwise(count * share // shares for share in range(shares + 1))
    waiting = [_pool(os.getpid()).submit(run, *share) for share in rest]
    run(*first)
    for future in waiting:
        future.result()


def on_first_compile(tell: Callable[[], None]) -> None:
    """Call `tell` once, if a kernel has to be compiled rather than loaded."""

    class Listener(event.Listener):  # type: ignore[misc]
        told = False

        def on_start(self, _: object) -> None:
            if not self.told:
                self.told = True
                tell()

        def on_end(self, _: object) -> None:
            pass

    event.register("numba:compile", Listener())
