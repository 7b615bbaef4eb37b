"""The numba kernels of the selective scan, for one sequence. Channels are innermost, so the loops vectorise."""

from typing import Any

import numpy as np
from numba import float32, int32, njit, void
from numba.extending import intrinsic

STRIDE = 32  # steps between the states that the forward pass keeps for the backward pass
LOG2_E = np.float32(np.log2(np.e))
# Not "nnan" or "ninf": a diverged network must still show in the loss.
OPTIONS: dict[str, Any] = {"fastmath": {"contract", "reassoc", "nsz"}, "nogil": True, "error_model": "numpy"}

Matrix = float32[:, ::1]
States = float32[:, :, ::1]


@intrinsic
def _bits_as_float(typing_context: Any, bits: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.bitcast(arguments[0], context.get_value_type(float32))

    return float32(int32), generate


@njit(inline="always", **OPTIONS)
def _exp2(x: Any) -> Any:
    """2 ** x for x <= 0, to float32 precision. A call to libm would stop the loop around it from vectorising."""
    x = x if x > float32(-60) else float32(-60)  # as good as zero, and keeps products clear of slow denormals
    whole = np.rint(x)
    f = (x - whole) * float32(0.6931471805599453)
    series = float32(1 / 120) + f * float32(1 / 720)
    series = float32(1 / 6) + f * (float32(1 / 24) + f * series)
    series = float32(1) + f * (float32(1) + f * (float32(0.5) + f * series))
    return series * _bits_as_float(int32((int32(whole) + int32(127)) << int32(23)))  # type: ignore[call-arg]


# Explicit signatures compile at import, while the package can still be found: MONAI Label unloads it afterwards.
@njit(void(Matrix, Matrix, Matrix, Matrix, Matrix, Matrix, States), cache=True, **OPTIONS)
def scan_forward(u: Any, delta: Any, A: Any, B: Any, C: Any, y: Any, kept: Any) -> None:
    """Fill ``y`` (L, E) and, unless it is empty, ``kept`` (L / STRIDE, N, E). ``A`` is (N, E)."""
    length, channels = u.shape
    rate = A * LOG2_E
    h = np.zeros_like(A)
    total = np.empty(channels, np.float32)
    for t in range(length):
        if t % STRIDE == 0 and len(kept):
            kept[t // STRIDE] = h
        total[:] = 0
        for n in range(len(A)):
            b, c = B[t, n], C[t, n]
            for e in range(channels):
                step = delta[t, e]
                state = _exp2(step * rate[n, e]) * h[n, e] + step * u[t, e] * b
                h[n, e] = state
                total[e] += state * c
        for e in range(channels):
            y[t, e] = total[e]


@njit(void(*[Matrix] * 5, States, *[Matrix] * 6), cache=True, **OPTIONS)
def scan_backward(
    u: Any, delta: Any, A: Any, B: Any, C: Any, kept: Any, dy: Any, du: Any, ddelta: Any, dA: Any, dB: Any, dC: Any
) -> None:
    """Fill the five gradients, recomputing ``STRIDE`` states at a time from those in ``kept``."""
    length, channels = u.shape
    size = len(A)
    rate = A * LOG2_E
    h = np.empty((size, channels), np.float32)
    before = np.empty((STRIDE, size, channels), np.float32)  # the state before each step, already decayed
    decay = np.empty((STRIDE, size, channels), np.float32)
    dh = np.zeros_like(h)
    dA_part = np.empty_like(h)
    drive = np.empty(channels, np.float32)
    ddrive = np.empty(channels, np.float32)
    dstep = np.empty(channels, np.float32)
    dA[:] = 0
    for block in range(len(kept) - 1, -1, -1):
        first = block * STRIDE
        count = min(STRIDE, length - first)
        h[:] = kept[block]
        for i in range(count):
            t = first + i
            for n in range(size):
                b = B[t, n]
                dc = float32(0)
                for e in range(channels):
                    a = _exp2(delta[t, e] * rate[n, e])
                    decayed = a * h[n, e]
                    state = decayed + delta[t, e] * u[t, e] * b
                    decay[i, n, e], before[i, n, e], h[n, e] = a, decayed, state
                    dc += state * dy[t, e]
                dC[t, n] = dc
        dA_part[:] = 0  # summed by block, since one long float32 sum loses digits
        for i in range(count - 1, -1, -1):
            t = first + i
            for e in range(channels):
                drive[e], ddrive[e], dstep[e] = delta[t, e] * u[t, e], 0, 0
            for n in range(size):
                b, c = B[t, n], C[t, n]
                db = float32(0)
                for e in range(channels):
                    g = dh[n, e] + dy[t, e] * c
                    db += g * drive[e]
                    ddrive[e] += g * b
                    dexponent = g * before[i, n, e]
                    dstep[e] += dexponent * A[n, e]
                    dA_part[n, e] += dexponent * delta[t, e]
                    dh[n, e] = g * decay[i, n, e]
                dB[t, n] = db
            for e in range(channels):
                du[t, e] = ddrive[e] * delta[t, e]
                ddelta[t, e] = dstep[e] + ddrive[e] * u[t, e]
        dA += dA_part
