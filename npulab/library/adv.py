"""The part of the library that pyasc keeps in `asc.adv`."""

# ruff: noqa: F401
from npulab.library.maths import (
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
    SoftMaxShapeInfo,
    adjust_softmax_res,
    layernorm,
    rmsnorm,
    softmax,
    softmax_flash_v2,
)
from npulab.library.rows import (
    DequantParams,
    ReducePattern,
    SumParams,
    broadcast,
    dequant,
    reduce_max,
    reduce_min,
    reduce_sum,
    sum,
)
from npulab.library.scratch import fill
from npulab.library.sorts import TopKInfo, TopKMode, concat, extract, sort, topk
from npulab.library.tilings import SIZE_HELPERS as _SIZE_HELPERS
from npulab.library.tilings import (
    LayerNormTiling,
    QuantConfig,
    RmsNormTiling,
    SoftMaxTiling,
    TopkTiling,
    get_concat_tmp_size,
    get_layer_norm_nd_tiling_info,
    get_rms_norm_tiling_info,
    get_sort_max_min_tmp_size,
    get_sort_tmp_size,
    get_topk_max_min_tmp_size,
    softmax_flash_v2_tiling_func,
    softmax_tiling_func,
    topk_tiling_func,
)

globals().update(_SIZE_HELPERS)
