"""The language's enumerations, with pyasc's names and values."""

from __future__ import annotations

from enum import IntEnum


class TPosition(IntEnum):
    GM, A1, A2, B1, B2, C1, C2, CO1, CO2, VECIN, VECOUT, VECCALC = range(12)


class PipeID(IntEnum):
    PIPE_S, PIPE_V, PIPE_M, PIPE_MTE1, PIPE_MTE2, PIPE_MTE3, PIPE_ALL = range(7)
    PIPE_FIX = 10


class HardEvent(IntEnum):
    """SOURCE_TARGET: the source pipe sets the flag and the target pipe waits for it."""

    MTE2_MTE1, MTE1_MTE2, MTE1_M, M_MTE1, MTE2_V, V_MTE2, MTE3_V, V_MTE3, M_V, V_M = range(10)
    V_V, MTE3_MTE1, MTE1_MTE3, MTE1_V, MTE2_M, M_MTE2, V_MTE1, M_FIX, FIX_M = range(10, 19)
    MTE3_MTE2, MTE2_MTE3, S_V, V_S, S_MTE2, MTE2_S, S_MTE3, MTE3_S = range(19, 27)
    MTE2_FIX, FIX_MTE2, FIX_S, M_S, FIX_MTE3, MTE1_FIX, FIX_MTE1, FIX_FIX = range(27, 35)


class RoundMode(IntEnum):
    CAST_NONE, CAST_RINT, CAST_FLOOR, CAST_CEIL, CAST_ROUND, CAST_TRUNC, CAST_ODD = range(7)


class CMPMODE(IntEnum):
    LT, GT, EQ, LE, GE, NE = range(6)


class SelMode(IntEnum):
    VSEL_CMPMASK_SPR, VSEL_TENSOR_SCALAR_MODE, VSEL_TENSOR_TENSOR_MODE = range(3)


class MaskMode(IntEnum):
    NORMAL, COUNTER = range(2)


class ReduceOrder(IntEnum):
    ORDER_VALUE_INDEX, ORDER_INDEX_VALUE, ORDER_ONLY_VALUE, ORDER_ONLY_INDEX = range(4)


class CubeFormat(IntEnum):
    ND, NZ, ND_ALIGN, VECTOR = 0, 1, 5, 7  # only Ascend C has the last two


class CacheMode(IntEnum):
    CACHE_MODE_NORMAL, CACHE_MODE_DISABLE = range(2)


class CacheRwMode(IntEnum):
    READ, WRITE, RW = range(1, 4)


class CacheLine(IntEnum):
    SINGLE_CACHE_LINE, ENTIRE_DATA_CACHE = range(2)


class DcciDst(IntEnum):
    CACHELINE_ALL, CACHELINE_UB, CACHELINE_OUT, CACHELINE_ATOMIC = range(4)
