"""The table of signatures against the simulator, and what its structs and fields do."""

import inspect

import numpy as np
import pytest
from ascendc.marked import cases, reason

import npulab
from npulab import ascendc, library, ops
from npulab.ascendc.language import matmul_forms, names, signatures
from npulab.ascendc.language.names import reword
from npulab.library.vendor_names import OTHER_NAMES, UNMODELLED, fold

OWNERS = {"MatmulApiTilingBase": library.MatmulApiTiling, "MatmulClient": matmul_forms.Matmul}
OWNERS["MatmulImpl"] = matmul_forms.Matmul
ROWS = [
    (OWNERS.get(section) or names.TYPES.get(section), row)
    for section, rows in signatures.sections().items()
    for row in rows
    if section != "configs"  # which call nothing
    if not isinstance(row, signatures.Enum) and row.twin not in ("none", "nothing")
]


def keywords(row):
    listed = (*row.templates, *getattr(row, "parameters", ()), *getattr(row, "fields", ()))
    passed = (each for each in listed if not each.mark and not each.type.endswith("&"))
    found = (
        each.name.split("|")[0] or each.type for each in passed if each.name or ":" in each.type
    )
    return {fold(each.rpartition(":")[2]) for each in found}


def test_each_argument_goes_to_a_parameter_of_its_name():
    for owner, row in ROWS:
        if keywords(row) or isinstance(row, signatures.Function):
            parameters = inspect.signature(names.twin(row.twin, owner)).parameters
            if not any(each.kind is each.VAR_KEYWORD for each in parameters.values()):
                assert keywords(row) <= set(map(fold, parameters)), row


def test_every_instruction_has_a_signature():
    by_hand = (
        "concat get_block_idx get_block_num get_sub_block_idx get_sub_block_num get_task_ratio "
        "get_tpipe_ptr printf register_matmul get_gather_mask_remain_count"
    )
    python_only = "array ascend_is_aic ascend_is_aiv ceildiv number property"
    reached = {fold(row.twin) for _, row in ROWS}
    functions = {
        name
        for module in (ops, library)
        for name, value in vars(module).items()
        if callable(value) and not isinstance(value, type) and name.islower() and name[0] != "_"
    }
    lacking = {name for name in functions if fold(name) not in reached}
    assert lacking == {*by_hand.split(), *python_only.split()}
    assert (UNMODELLED | OTHER_NAMES).isdisjoint(row.name for _, row in ROWS)


SOURCE = """#include "kernel_operator.h"
using namespace AscendC;
constexpr MatmulFuncParams PRELOADING{false, false, false, false, 2};
constexpr auto MDL = GetMMConfig<MatmulConfigMode::CONFIG_SPECIALMDL>(PRELOADING);
static_assert(MDL.doSpecialMDL && !MDL.doMultiDataLoad && MDL.doMTE2Preload == 2);
static_assert(GetBasicConfig(16, 32, 64).basicN == 32 && !MM_CFG_BB.enUnitFlag);
static_assert(CopyRepeatParams().srcRepeatSize == 8 && GatherMaskParams().repeatTimes == 0);
static_assert(LoadData2DParams().repeatTimes == 0 && MrgSort4Info().validBit == 0);
static_assert(InitConstValueParams<int>(2, 3).initValue == 3 && Nd2NzParams().ndNum == 0);
static_assert(MmadParams(1, 2, 3, 0, false, false).k == 3 && MmadParams().cmatrixInitVal);
static_assert(sizeof(DataCopyParams) == 8 && offsetof(TCubeTiling, isBias) == 60);
using Half = MatmulType<TPosition::GM, CubeFormat::ND, half>;
constexpr auto FIXED = GetMatmulApiTiling<Half, Half, Half, Half>(
    GetMMConfig<MatmulConfigMode::CONFIG_NORM>(MatmulShapeParams{0, 0, 0, 128, 256, 128}));
static_assert(FIXED.dbL0A == 2 && FIXED.dbL0B == 1);
__global__ __vector__ void k(__gm__ int16_t* x, int how, int64_t one) {
    InitSocState();
    GlobalTensor<int16_t> g;
    g.SetGlobalBuffer(x);
    LocalTensor<int16_t> t(TPosition::VECCALC, 0, 1024);
    UnaryRepeatParams strides;
    DataCopyParams bursts;
    TQue<TPosition::VECIN, 1> queue;
    uint8_t own = 256 + one;
    Duplicate(t, int16_t(own), 1024), t.SetValue(0, 0xFFFF), g.SetValue(0, 0xFFFF * one);
    switch (how) {
    case 0: Adds(t, t, int16_t(1), 128, 256 + one, strides); break;  // <- repeatTimes is given 257
    case 1: Adds(t, t, int16_t(1), 128, 260, strides); break;  // <- so the chip sees 4
    case 2: Adds(t, t, int16_t(1), 128, -one, strides); break;  // <- is given -1, but it holds 0 to 255
    case 3: Adds(t, t, int16_t(1), (one << 32) + 8); break;  // <- count is given 4,294,967,304
    case 4: strides = UnaryRepeatParams(1, 1, 256 * one, 8); break;  // <- dstRepStride is given 256
    case 5: strides.srcRepStride = 300 * one; break;  // <- srcRepStride is given 300
    case 6: bursts.srcStride = 70000; break;  // <- is given 70,000, but it holds 0 to 65,535
    case 7: bursts.blockCount += 65535 * one; break;  // <- blockCount is given 65,536
    case 8: TPipe().InitBuffer(queue, 258 * one, 32); break;  // <- num is given 258
    case 9: ShiftRight(t, t, int16_t(1), 8, 1, strides, true); break;  // <- roundEn of ShiftRight
    case 10: strides.halfBlock = true, Not(t, t, 8, 1, strides); break;  // <- halfBlock of Unary
    case 11: Conv2D(t, t, t); break;  // <- Conv2D is Ascend C, but npulab does not model it
    case 12: Compare(t, t, CMPMODE::LT, 8, {}); break;  // <- This form of Compare
    }
}
"""


@pytest.fixture(scope="module")
def kernel():
    return ascendc.compile(SOURCE).k[1]


def test_a_program_may_narrow_its_own_variables_and_its_data(kernel):
    x = np.zeros(1, np.int16)
    assert not kernel(x, -1, 1).findings and x == -1


@pytest.mark.parametrize(("how", "line", "words"), cases(SOURCE))
def test_a_value_that_is_cut_short_or_not_modelled_is_a_finding(kernel, how, line, words):
    with pytest.raises(npulab.KernelError) as caught:
        kernel(np.zeros(1, np.int16), how, 1)
    assert (caught.value.kind, caught.value.line) == ("parameter", line)
    assert words in reason(caught.value)


@pytest.mark.parametrize("message", ["none of it is written", "nothing sets this flag"])
def test_a_plain_first_word_is_no_name_of_cpp(message):
    assert reword(message, frozenset()) == message
