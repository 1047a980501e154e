"""What a Matmul's types, config and arguments do, or how they are refused."""

from pathlib import Path

import numpy as np
import pytest
from library.matmul.kernels import assert_product, matmul, random_matrix, tensor, tiling, to_nz, up
from ops.kit import P, f16, f32, launch

import npulab
from npulab import asc, ascendc
from npulab.asc import CubeFormat, host
from npulab.asc.adv import MatmulConfig, MatmulType
from npulab.cli import main
from npulab.library.matmul.config import OPTIONS

M, N, K = 40, 35, 64
RNG = np.random.default_rng(0)
A, B = (random_matrix(RNG, shape, "float16") for shape in ((2, M, K), (2, K, N)))
BIAS = np.arange(2 * N + 2, dtype=np.float32)
MIXED = {"cube_only": False}


def all_of_c(mm, c, _):
    mm.iterate_all(c)


def batch(mm, c, _, **options):
    mm.iterate_batch(c, 2, 2, **{"en_sequential_write": False} | options)


def product(work=all_of_c, cube_only=True, fields=None, types=None, **options):
    """C, after `work(mm, c, bias)` on one core with a config of these options."""

    def kernel(a, b, c, bias, workspace, t):
        plain = {x: (P.GM, CubeFormat.ND, of) for x, of in zip("abc", (f16, f16, f32), strict=True)}
        kinds = {name: MatmulType(*each) for name, each in (plain | (types or {})).items()}
        mm = asc.adv.Matmul(**kinds, matmul_config=MatmulConfig(**options))
        asc.adv.register_matmul(asc.TPipe(), workspace, mm, t)
        if asc.get_sub_block_idx() == 0:
            mm.set_tensor_a(tensor(a))
            mm.set_tensor_b(tensor(b))
            work(mm, tensor(c), tensor(bias))
        mm.end()

    c, t = np.zeros(4096, np.float32), tiling(M, N, K, **{"is_bias": 1} | (fields or {}))
    kind = {} if cube_only else {"kernel_type": asc.KernelType.MIX_AIC_1_2}
    arrays = A, B, c, BIAS, np.zeros(1 << 16, np.uint8)
    assert not launch(kernel, *arrays, t, options=kind | {"matmul_cube_only": cube_only}).findings
    return c


def unawaited(mm, c, _):
    mm.iterate_all(c, sync=False)
    mm.wait_iterate_all()


def read_after_end(mm, c, _):
    mm.iterate_all(c, sync=False)
    mm.end()
    asc.data_copy(asc.LocalTensor(f32), c, 8)


def into_ub(mm, *_, sync=True):
    mm.iterate_all(asc.LocalTensor(f32, P.VECIN, 0, 4096), sync=sync)


def typed(name, position=P.GM, form=CubeFormat.ND, dtype=f32):
    return {"types": {name: (position, form, dtype)}}


# The words of the error, and what `product` is given.
REFUSALS = [
    *((name, {name: True}) for name in OPTIONS["refused"]),
    ("enable_mix_dual_master", MIXED | {"enable_mix_dual_master": True}),
    ("is_enable_channel_split", {"is_enable_channel_split": True}),
    ("basic_n", {"basic_n": 64}),
    ("step_m", {"step_m": 2}),
    ("MDL .* step_n = 1", {"do_multi_data_load": True, "fields": {"step_n": 2}}),
    ("OUTER_PRODUCT", {"schedule_type": 1, "work": lambda mm, *_: mm.iterate()}),
    ("enable_set_bias", {"enable_set_bias": False, "work": lambda mm, _, x: mm.set_bias(x)}),
    ("enable_set_tail", MIXED | {"enable_set_tail": False, "work": lambda mm, *_: mm.set_tail(8)}),
    (
        "enable_set_org_shape",
        MIXED | {"enable_set_org_shape": False, "work": lambda mm, *_: mm.set_org_shape(M, N, K)},
    ),
    (
        "enable_quant_vector",
        MIXED | {"enable_quant_vector": False, "work": lambda mm, *_: mm.set_quant_scalar(1)},
    ),
    (
        "enable_get_tensor_c",
        MIXED | {"enable_get_tensor_c": False, "work": lambda mm, c, _: mm.get_tensor_c(c)},
    ),
    ("iterate_mode", MIXED | {"iterate_mode": 4}),
    ("Norm template", {"do_norm": False, "do_multi_data_load": True, "work": batch}),
    ("matrix_stride_c", {"work": lambda *each: batch(*each, matrix_stride_c=2048)}),
    ("en_sequential_write", {"work": lambda *each: batch(*each, en_sequential_write=True)}),
    ("wait_iterate_all=True", MIXED | {"work": unawaited}),
    ("core-overlap", MIXED | {"work": read_after_end}),
    ("sync=False only", MIXED | {"work": lambda mm, *_: into_ub(mm, sync=False)}),
    ("is_bias = 2", {"fields": {"is_bias": 2}}),
    ("iterate_order = 2", {"fields": {"iterate_order": 2}}),
    ("share_mode = 1", {"fields": {"share_mode": 1}}),
    ("VECTOR is for one", typed("a", form=CubeFormat.VECTOR, dtype=f16)),
    ("not VECTOR", typed("b", form=CubeFormat.VECTOR, dtype=f16)),
    ("not ND at A1", typed("a", P.A1, dtype=f16)),
    ("not NZ at CO1", typed("c", P.CO1, CubeFormat.NZ)),
    ("NZ only in GM", MIXED | typed("c", P.VECIN, CubeFormat.NZ) | {"work": into_ub}),
    ("says float16", typed("bias", dtype=f16) | {"work": lambda mm, _, x: mm.set_bias(x)}),
]


@pytest.mark.parametrize(("words", "given"), REFUSALS, ids=[each[0] for each in REFUSALS])
def test_a_refusal_names_its_cause_on_the_users_line(words, given):
    with pytest.raises(npulab.KernelError, match=words) as error:
        product(**given)
    assert error.value.finding.site.file == __file__


def test_the_other_options_leave_the_product_as_it_is():
    others = {
        name: not usual for name, usual in (OPTIONS["untimed"] | OPTIONS["no effect"]).items()
    }
    on_a_cube_core = {"enable_mix_dual_master": True, "iterate_mode": 4}
    assert_product(product(**others, **on_a_cube_core)[: M * N].reshape(M, N), A[0], B[0])


def test_the_manual_lists_the_options():
    page = (Path(__file__).parents[3] / "docs" / "matmul.md").read_text("utf-8")
    for fate, heading in (("refused", "Refused"), ("untimed", "Run, but")):
        [row] = (line for line in page.splitlines() if line.startswith(f"| {heading}"))
        assert row.split("`")[1::2] == list(OPTIONS[fate])


def test_a_getter_takes_pyascs_arguments_and_no_others():
    config = asc.adv.get_mdl_config(True, False, 2, is_msg_reuse=False)
    assert config == MatmulConfig(intrinsics_check=True, do_mte2_preload=2, enable_reuse=False)
    for make in (MatmulConfig, asc.adv.get_normal_config):
        with pytest.raises(TypeError, match="go_faster"):
            make(go_faster=True)


@pytest.mark.parametrize(("each_its_own", "in_ub"), [(True, False), (False, False), (True, True)])
def test_a_batch_has_one_bias_or_one_for_each_product(each_its_own, in_ub):
    def work(mm, c, bias):
        if in_ub:
            bias, in_gm = asc.LocalTensor(f32, P.VECOUT, 0, len(BIAS)), bias
            asc.data_copy(bias, in_gm, len(BIAS))
        mm.set_bias(bias)
        batch(mm, c, bias)

    c = product(work, not in_ub, is_bias_batch=each_its_own)[: 2 * M * N]
    assert_product(c.reshape(2, M, N), A, B, BIAS[: N << each_its_own].reshape(-1, 1, N))


def test_a_batch_fits_l1_unless_batch_mode_says_otherwise():
    def work(mm, c, _):
        mm.iterate_batch(c, 64, 64, False)

    with pytest.raises(npulab.KernelError, match="batch_mode"):
        product(work)
    with pytest.raises(npulab.KernelError, match="out-of-bounds"):  # it gets as far as A's end
        product(work, batch_mode=asc.BatchMode.BATCH_LARGE_THAN_L1)


@pytest.mark.parametrize(
    ("form", "split", "rows", "side"),
    [("ND_ALIGN", False, M, up(N, 8)), ("NZ", False, M, 16), ("NZ", True, up(M, 16), 8)],
)
def test_c_can_have_padded_rows_or_be_nz(form, split, rows, side):
    c = product(**typed("c", form=CubeFormat[form]), is_enable_channel_split=split)
    columns = c[: rows * up(N, side)].reshape(-1, rows, side)
    assert_product(np.hstack(columns)[:M, :N], A[0], B[0])
    assert not c[columns.size :].any()


def test_float32_takes_a_base_k_of_8_when_only_b_is_transposed():
    a, b = (random_matrix(RNG, shape, "float32") for shape in ((M, 44), (44, N)))
    c, t = np.zeros((M, N), np.float32), tiling(M, N, 44, (32, 32, 8), step_k_a=3, step_k_b=2)
    matmul[1](a, b.T.copy(), c, t, trans=(False, True))
    assert_product(c, a, b)
    with pytest.raises(npulab.KernelError, match="base_k = 8"):
        matmul[1](a, b, c, t)


def test_l0a_and_l0b_have_two_buffers_only_together():
    def run(**buffers):  # B's base block fills L0B
        matmul[1](
            A[0], B[0], np.zeros((M, N), np.float32), tiling(M, N, K, (32, 256, 128), **buffers)
        )

    run(db_l0b=2)
    with pytest.raises(npulab.KernelError, match="L0B"):
        run(db_l0a=2, db_l0b=2)


def test_the_host_passes_on_the_order_and_the_batch():
    search, t = host.BatchMatmulTiling(), asc.adv.TCubeTiling()
    search.set_batch_info_for_normal(1, 3, M, N, K)
    search.set_matmul_config_params(host.MatmulConfigParams(traverse=host.MatrixTraverse.FIRSTN))
    search.get_tiling(t)
    assert (t.iterate_order, t.a_layout_info_b, t.b_layout_info_s, t.c_layout_info_b) == (
        1,
        1,
        N,
        3,
    )
    with pytest.raises(ValueError, match="mm_config_type"):
        search.set_matmul_config_params(2)


SOURCE = """#include "kernel_operator.h"
#define ASCENDC_CUBE_ONLY
#include "lib/matmul_intf.h"
using namespace AscendC;
template <CubeFormat F, class T> using In = MatmulType<TPosition::GM, F, T>;
using Half = In<CubeFormat::ND, half>;
constexpr MatmulConfig SPLIT = [] { auto c = CFG_MDL; return c.isEnableChannelSplit = true, c; }();
constexpr MatmulConfig MANY = GetNormalConfig(false, true);
constexpr MatmulConfig BY_POSITION{false, false, true};
constexpr auto FIXED = GetMatmulApiTiling<Half, Half, Half, Half>(
    GetMMConfig<MatmulConfigMode::CONFIG_MDL>(MatmulShapeParams{40, 35, 64, 32, 32, 32}));
constexpr auto PARTLY = GetMatmulApiTiling<Half, Half, Half, Half>(GetBasicConfig(16, 16, 16));
static_assert(BY_POSITION.enableSetBias && FIXED.cfg.doMultiDataLoad && sizeof(TCubeTiling) == 200);
template <CubeFormat F, const auto& CONFIG>
__aicore__ void run(GM_ADDR a, GM_ADDR b, GM_ADDR c, const TCubeTiling* t, bool hf32 = false) {
    TPipe pipe;
    Matmul<Half, Half, In<F, float>, Half, CONFIG> mm;
    REGIST_MATMUL_OBJ(&pipe, GetSysWorkSpacePtr(), mm);
    mm.Init(t);
    GlobalTensor<half> left, right;
    GlobalTensor<float> result;
    left.SetGlobalBuffer((__gm__ half*)a), right.SetGlobalBuffer((__gm__ half*)b);
    result.SetGlobalBuffer((__gm__ float*)c);
    mm.SetHF32(hf32), mm.SetTensorA(left), mm.SetTensorB(right), mm.IterateAll(result), mm.End();
}
__global__ __cube__ void k(GM_ADDR a, GM_ADDR b, GM_ADDR c, TCubeTiling t, int how) {
    if (how == 0) run<CubeFormat::ND, FIXED>(a, b, c, nullptr);
    if (how == 1) run<CubeFormat::NZ, SPLIT>(a, b, c, &t);
    if (how == 2) run<CubeFormat::ND, MANY>(a, b, c, &t);
    if (how == 3) run<CubeFormat::ND, MM_CFG_BB>(a, b, c, &t);
    if (how == 4) run<CubeFormat::ND, BY_POSITION>(a, b, c, &t, true);
    if (how == 5) run<CubeFormat::ND, PARTLY>(a, b, c, &t);
    if (how == 6) {
        TPipe pipe;
        Matmul<Half, Half, Half> m[5];
        REGIST_MATMUL_OBJ(&pipe, GetSysWorkSpacePtr(), m[0], m[1], m[2], m[3], m[4]);
    }
}"""


def test_cpp_has_the_same_options():
    kernel, c, t = ascendc.compile(SOURCE).k[1], np.zeros(48 * 40, np.float32), tiling(M, N, K)
    for how in (5, 0):
        kernel(A, B, c, t, how)
        plain = c[: M * N].reshape(M, N).copy()
        assert_product(plain, A[0], B[0])
        c[...] = 0
    kernel(A, B, c, t, 1)
    assert (c == to_nz(plain).ravel()).all()
    for how, words in {2: "isNBatch", 3: "basicM", 4: "enableHF32", 6: "at most 4"}.items():
        with pytest.raises(npulab.KernelError, match=words):
            kernel(A, B, c, t, how)


HOST = """#include "tiling/tiling_api.h"
using namespace matmul_tiling;
int main() {
    PlatformInfo small{platform_ascendc::SocVersion::ASCEND910B, 65536, 16384, 196608, 8192, 8192};
    MultiCoreMatmulTiling search(small);
    optiling::TCubeTiling t;
    search.SetDim(2), search.SetShape(256, 256, 256), search.SetMatmulConfigParams(0);
    search.SetMatmulConfigParams({1, false, ScheduleType::INNER_PRODUCT, MatrixTraverse::FIRSTN});
    search.GetTiling(t);
    return !(t.iterateOrder == 1 && t.baseM * t.baseN <= 4096 && t.baseM * t.baseK <= 4096);
}"""


def test_a_cpp_host_keeps_to_its_platform_info(tmp_path):
    (tmp_path / "host.asc").write_text(HOST)
    assert not main(["run", str(tmp_path / "host.asc")])
