"""Triton kernels of the selective scan.

A sequence is cut into chunks that run side by side. ``summarise`` runs each from a state of zero, ``carry`` turns those
results into the state that enters each chunk, and ``outputs`` runs the chunks again from there. The gradient's own
state, g[t] = dy[t] C[t] + exp(delta[t+1] A) g[t+1], takes the same three steps in reverse.

A program holds the (BLOCK_E, BLOCK_N) states of one chunk.
"""

import triton
import triton.language as tl


@triton.jit
def _tile(block: tl.tensor, BLOCK_E: tl.constexpr, BLOCK_N: tl.constexpr) -> tuple:
    return block * BLOCK_E + tl.arange(0, BLOCK_E)[:, None], tl.arange(0, BLOCK_N)[None, :]


@triton.jit
def _chunk(length: tl.tensor, CHUNK: tl.constexpr) -> tuple:
    """This program's chunk among those of all sequences, its first token among all tokens, and its length."""
    chunk, chunks = tl.program_id(0), tl.cdiv(length, CHUNK)
    start = chunk % chunks * CHUNK
    return chunk.to(tl.int64), (chunk // chunks).to(tl.int64) * length + start, tl.minimum(CHUNK, length - start)


@triton.jit
def _row(rows: tl.tensor, token: tl.tensor, columns: tl.tensor, width: tl.constexpr) -> tl.tensor:
    return tl.load(rows + token * width + columns, columns < width, 0.0)


@triton.jit
def _put(rows: tl.tensor, token: tl.tensor, columns: tl.tensor, width: tl.constexpr, row: tl.tensor) -> None:
    tl.store(rows + token * width + columns, row, columns < width)


@triton.jit
def summarise(
    x: tl.tensor,
    delta: tl.tensor,
    A: tl.tensor,
    weights: tl.tensor,
    states: tl.tensor,
    spans: tl.tensor,
    length: tl.tensor,
    E: tl.constexpr,
    N: tl.constexpr,
    BLOCK_E: tl.constexpr,
    BLOCK_N: tl.constexpr,
    CHUNK: tl.constexpr,
    REVERSE: tl.constexpr,
) -> None:
    """What each chunk adds to the state, and its sum of delta. ``x`` and ``weights`` are u and B, or dy and C."""
    chunk, first, tokens = _chunk(length, CHUNK)
    e, n = _tile(tl.program_id(1), BLOCK_E, BLOCK_N)
    inside = (e < E) & (n < N)
    rates = tl.load(A + e * N + n, inside, 0.0)
    state, span = tl.zeros((BLOCK_E, BLOCK_N), tl.float32), tl.zeros((BLOCK_E, 1), tl.float32)
    for count in range(tokens):
        token = first + (tokens - 1 - count if REVERSE else count)
        step = _row(delta, token, e, E)
        added = _row(x, token, e, E) * _row(weights, token, n, N)
        decay = tl.exp(step * rates)
        state = decay * (state + added) if REVERSE else decay * state + step * added
        span += step
    tl.store(states + (chunk * E + e) * N + n, state, inside)
    tl.store(spans + chunk * E + e, span, e < E)


@triton.jit
def carry(
    A: tl.tensor,
    added: tl.tensor,
    spans: tl.tensor,
    entering: tl.tensor,
    length: tl.tensor,
    E: tl.constexpr,
    N: tl.constexpr,
    BLOCK_E: tl.constexpr,
    BLOCK_N: tl.constexpr,
    CHUNK: tl.constexpr,
    REVERSE: tl.constexpr,
) -> None:
    e, n = _tile(tl.program_id(1), BLOCK_E, BLOCK_N)
    inside, chunks = (e < E) & (n < N), tl.cdiv(length, CHUNK)
    rates = tl.load(A + e * N + n, inside, 0.0)
    state = tl.zeros((BLOCK_E, BLOCK_N), tl.float32)
    for count in range(chunks):
        chunk = tl.program_id(0).to(tl.int64) * chunks + (chunks - 1 - count if REVERSE else count)
        cells = (chunk * E + e) * N + n
        tl.store(entering + cells, state, inside)
        state = tl.exp(tl.load(spans + chunk * E + e, e < E, 0.0) * rates) * state + tl.load(added + cells, inside, 0.0)


@triton.jit
def outputs(
    u: tl.tensor,
    delta: tl.tensor,
    A: tl.tensor,
    B: tl.tensor,
    C: tl.tensor,
    entering: tl.tensor,
    y: tl.tensor,
    length: tl.tensor,
    E: tl.constexpr,
    N: tl.constexpr,
    BLOCK_E: tl.constexpr,
    BLOCK_N: tl.constexpr,
    CHUNK: tl.constexpr,
) -> None:
    chunk, first, tokens = _chunk(length, CHUNK)
    e, n = _tile(tl.program_id(1), BLOCK_E, BLOCK_N)
    inside = (e < E) & (n < N)
    rates, h = tl.load(A + e * N + n, inside, 0.0), tl.load(entering + (chunk * E + e) * N + n, inside, 0.0)
    for t in range(tokens):
        token = first + t
        step = _row(delta, token, e, E)
        h = tl.exp(step * rates) * h + step * _row(u, token, e, E) * _row(B, token, n, N)
        _put(y, token, e, E, tl.sum(h * _row(C, token, n, N), 1, keep_dims=True))


@triton.jit
def gradients(
    u: tl.tensor,
    delta: tl.tensor,
    A: tl.tensor,
    B: tl.tensor,
    C: tl.tensor,
    dy: tl.tensor,
    entering: tl.tensor,
    returning: tl.tensor,
    du: tl.tensor,
    ddelta: tl.tensor,
    dA: tl.tensor,
    dB: tl.tensor,
    dC: tl.tensor,
    length: tl.tensor,
    E: tl.constexpr,
    N: tl.constexpr,
    BLOCK_E: tl.constexpr,
    BLOCK_N: tl.constexpr,
    CHUNK: tl.constexpr,
) -> None:
    """``dA`` gets a term for each chunk, and ``dB`` and ``dC`` one for each block of channels.

    The gradient of delta[t] A is q[t] = g[t] old[t], where old[t] is what is left of h[t-1]. No h is kept for this,
    since q[t] = q[t+1] + dy[t] C[t] old[t] - (g[t] - dy[t] C[t]) (h[t] - old[t]), and each loop sums its own term.
    """
    chunk, first, tokens = _chunk(length, CHUNK)
    block, blocks = tl.program_id(1), tl.cdiv(E, BLOCK_E)
    e, n = _tile(block, BLOCK_E, BLOCK_N)
    inside, cells = (e < E) & (n < N), (chunk * E + e) * N + n
    rates, h = tl.load(A + e * N + n, inside, 0.0), tl.load(entering + cells, inside, 0.0)
    q, drates = tl.zeros((BLOCK_E, BLOCK_N), tl.float32), tl.zeros((BLOCK_E, BLOCK_N), tl.float32)
    for t in range(tokens):
        token = first + t
        step, pull = _row(delta, token, e, E), _row(dy, token, e, E)
        old = tl.exp(step * rates) * h
        h = old + step * _row(u, token, e, E) * _row(B, token, n, N)
        _put(dC, token * blocks + block, n, N, tl.sum(pull * h, 0, keep_dims=True))
        # The second loop starts from the whole chunk's sum, which has the tokens before this one too many.
        _put(ddelta, token, e, E, -tl.sum(q * rates, 1, keep_dims=True))
        drates -= step * q
        q += pull * old * _row(C, token, n, N)
    tl.debug_barrier()
    g = tl.load(returning + cells, inside, 0.0)
    q += g * h
    for count in range(tokens):
        token = first + tokens - 1 - count
        step, value, write = _row(delta, token, e, E), _row(u, token, e, E), _row(B, token, n, N)
        q -= g * write * (step * value)
        g += _row(dy, token, e, E) * _row(C, token, n, N)
        drates += step * q
        fed = tl.sum(g * write, 1, keep_dims=True)
        _put(ddelta, token, e, E, _row(ddelta, token, e, E) + tl.sum(q * rates, 1, keep_dims=True) + fed * value)
        _put(du, token, e, E, step * fed)
        _put(dB, token * blocks + block, n, N, tl.sum(g * (step * value), 0, keep_dims=True))
        g *= tl.exp(step * rates)
    tl.store(dA + cells, drates, inside)
