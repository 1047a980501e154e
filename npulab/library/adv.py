"""The part of the library that pyasc keeps in `asc.adv`."""

# ruff: noqa: F401
from npulab.library.host import SIZE_HELPERS as _SIZE_HELPERS
from npulab.library.host import (
    get_concat_tmp_size,
    get_layer_norm_nd_tiling_info,
    get_rms_norm_tiling_info,
    get_sort_tmp_size,
    log_softmax_tiling_func,
    softmax_flash_v2_tiling_func,
    softmax_grad_tiling_func,
    softmax_tiling_func,
    topk_tiling_func,
)
from npulab.library.maths import (
    QuantConfig,
    acosh,
    arange,
    axpy,
    ceil,
    clamp_max,
    clamp_min,
    cos,
    cosh,
    erf,
    exp,
    faster_gelu,
    floor,
    fmod,
    frac,
    geglu,
    gelu,
    log,
    log2,
    log10,
    power,
    quant,
    round,
    sigmoid,
    sign,
    silu,
    sin,
    sinh,
    swiglu,
    swish,
    tanh,
    trunc,
    xor,
)
from npulab.library.matmul.api import Matmul, register_matmul
from npulab.library.matmul.config import MatmulConfig
from npulab.library.matmul.tiling import MatmulType, TCubeTiling
from npulab.library.normalise import (
    SoftmaxConfig,
    SoftMaxShapeInfo,
    adjust_softmax_res,
    layernorm,
    log_softmax,
    rmsnorm,
    softmax,
    softmax_flash_v2,
    softmax_grad,
)
from npulab.library.rows import (
    CumSumConfig,
    CumSumInfo,
    DeQuantMode,
    DequantParams,
    ReducePattern,
    SelectWithBytesMaskShapeInfo,
    SumParams,
    broadcast,
    cumsum,
    dequant,
    reduce_max,
    reduce_min,
    reduce_sum,
    select,
    sum,
)
from npulab.library.scratch import fill
from npulab.library.sorts import TopKInfo, TopKMode, concat, extract, sort, topk
from npulab.library.tilings import (
    LayerNormTiling,
    LogSoftMaxTiling,
    RmsNormTiling,
    SoftMaxTiling,
    TopkTiling,
)

globals().update(_SIZE_HELPERS)
