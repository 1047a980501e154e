"""The instruction set, under pyasc's names: the one door for both front ends.

A front end calls these with tensors and plain numbers, inside `runtime.launch`. The source line
is the Python caller's, or `core.pinned_site`. A family's file has its checks, bytes and cost.
"""

# ruff: noqa: F403
from npulab.ops.copies import data_copy, data_copy_pad, set_pad_value
from npulab.ops.cube.fills import init_const_value
from npulab.ops.cube.fractals import load_data, load_data_with_transpose
from npulab.ops.cube.instructions import fixpipe, mmad
from npulab.ops.cube.params import (
    CO2Layout,
    FixpipeConfig,
    FixpipeParamsV220,
    InitConstValueParams,
    LoadData2DParams,
    LoadData2dTransposeParams,
    LoadData3DParamsV2,
    MmadParams,
    Nd2NzParams,
    QuantModes,
)
from npulab.ops.debug import dump_tensor, printf
from npulab.ops.dtypes import (
    DataType,
    bfloat16,
    double,
    float16,
    float32,
    float64,
    float_,
    half,
    int8,
    int16,
    int32,
    int64,
    int_,
    uint8,
    uint16,
    uint32,
    uint64,
)
from npulab.ops.enums import (
    CMPMODE,
    CacheLine,
    CacheMode,
    CacheRwMode,
    CubeFormat,
    DcciDst,
    HardEvent,
    MaskMode,
    PipeID,
    ReduceOrder,
    RoundMode,
    SelMode,
    TPosition,
)
from npulab.ops.memory.atomics import (
    set_atomic_add,
    set_atomic_max,
    set_atomic_min,
    set_atomic_none,
)
from npulab.ops.memory.buffers import GlobalAddress
from npulab.ops.memory.pools import TBufPool
from npulab.ops.memory.queues import TBuf, TPipe, TQue, TQueBind, get_tpipe_ptr
from npulab.ops.memory.shapes import DataFormat, ShapeInfo, array, get_shape_size
from npulab.ops.memory.tensors import GlobalTensor, LocalTensor, LocalTensorAuto
from npulab.ops.params import (
    BinaryRepeatParams,
    BrcbRepeatParams,
    CopyRepeatParams,
    DataCopyExtParams,
    DataCopyPadExtParams,
    DataCopyPadParams,
    DataCopyParams,
    UnaryRepeatParams,
)
from npulab.ops.scalars import ceildiv, number
from npulab.ops.sync.flags import (
    cross_core_set_flag,
    cross_core_wait_flag,
    data_cache_clean_and_invalid,
    pipe_barrier,
    set_flag,
    sync_all,
    wait_flag,
)
from npulab.ops.sync.mailboxes import (
    ib_set,
    ib_wait,
    init_determine_compute_workspace,
    notify_next_block,
    wait_pre_block,
)
from npulab.ops.system import (
    DEFAULT_C0_SIZE,
    ONE_BLK_SIZE,
    TOTAL_L0C_SIZE,
    TOTAL_L1_SIZE,
    ascend_is_aic,
    ascend_is_aiv,
    get_block_idx,
    get_block_num,
    get_sub_block_idx,
    get_sub_block_num,
    get_system_cycle,
    get_task_ratio,
    init_soc_state,
)
from npulab.ops.system import get_property as property
from npulab.ops.vector.casts import cast, set_deq_scale
from npulab.ops.vector.compare_select import compare, compare_scalar, select
from npulab.ops.vector.compound import (
    add_relu_cast,
    fused_mul_add,
    fused_mul_add_relu,
    mul_add_dst,
    mul_cast,
    sub_relu_cast,
)
from npulab.ops.vector.elementwise import *
from npulab.ops.vector.fills import brcb, copy, create_vec_index, duplicate
from npulab.ops.vector.gathers import (
    GatherMaskMode,
    GatherMaskParams,
    GatherRepeatParams,
    gather,
    gather_mask,
    gatherb,
    get_gather_mask_remain_count,
)
from npulab.ops.vector.masks import reset_mask, set_mask_count, set_mask_norm, set_vector_mask
from npulab.ops.vector.reductions import (
    block_reduce_max,
    block_reduce_min,
    block_reduce_sum,
    pair_reduce_sum,
    reduce_max,
    reduce_min,
    reduce_sum,
    repeat_reduce_sum,
    whole_reduce_max,
    whole_reduce_min,
    whole_reduce_sum,
)
from npulab.ops.vector.sorting import (
    MrgSort4Info,
    MrgSortSrcList,
    get_mrg_sort_result,
    get_sort_len,
    get_sort_offset,
    mrg_sort,
    sort32,
)
from npulab.ops.vector.transposes import (
    TransDataTo5HDParams,
    TransposeParamsExt,
    TransposeType,
    trans_data_to_5hd,
    transpose,
)
from npulab.runtime.launcher import KernelType
