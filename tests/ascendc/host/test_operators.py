"""Operator projects, laid out and written as the vendor's libraries have them."""

import numpy as np
import pytest

import npulab
from npulab import ascendc

X = np.arange(1, 17, dtype=np.float32)
FILES = {
    "scale/op_host/CMakeLists.txt": "add_modules_sources(OPTYPE scale DEPENDENCIES shared)",
    "scale/op_host/arch35/scale_tiling.cpp": "#error only for the 950",
    "scale/op_host/op_api/aclnn_scale.cpp": "#error not a part of a call",
    "scale/op_kernel/scale_apt.cpp": "#error only for the 950",
    "inc/team.h": "constexpr int LENGTH = 16;",
    "shared/op_kernel/times.h": "__aicore__ float Times(float a, float b) { return a * b; }",
    "scale/op_host/scale_def.cpp": """#include "register/op_def_registry.h"
        // OP_ADD(Old);
        namespace ops {
        struct Scale : OpDef {
            explicit Scale(const char* name) : OpDef(name) {
                Input("xs").ParamType(DYNAMIC).DataTypeList({ge::DT_FLOAT16, ge::DT_FLOAT});
                Input("unused").ParamType(OPTIONAL).DataTypeList({ge::DT_HIFLOAT8});
                Input("by").DataTypeList({ge::DT_INT64}).ValueDepend(REQUIRED);
                Output("zs").ParamType(DYNAMIC).DataTypeList({ge::DT_FLOAT16, ge::DT_FLOAT});
                Output("count").DataTypeList({ge::DT_INT32}).InitValue(0);
                Attr("how").AttrType(OPTIONAL).Int(0);
                OpAICoreConfig ours, other;
                ours.Input("by").DataTypeList({ge::DT_INT32});
                other.Input("xs").DataTypeList({ge::DT_INT8});
                AICore().AddConfig("ascend910b", ours).AddConfig("ascend310p", other);
            }
        };
        OP_ADD(Scale);
        }""",
    "shared/op_host/tiling.cpp": """#include "log/log.h"
        #include "register/op_impl_registry.h"
        #include "team.h"
        #include "util/math_util.h"
        constexpr int FACTORS = 2;  // the kernel has a name of its own like this
        namespace optiling {
        BEGIN_TILING_DATA_DEF(Inner) TILING_DATA_FIELD_DEF_ARR(float, FACTORS, by) END_TILING_DATA_DEF
        BEGIN_TILING_DATA_DEF(ScalePlan) TILING_DATA_FIELD_DEF_STRUCT(Inner, inner) END_TILING_DATA_DEF
        REGISTER_TILING_DATA_CLASS(Scale, ScalePlan)
        struct Known { uint64_t ub; };
        struct For950 { virtual ge::graphStatus Run(); };
        ge::graphStatus TilingFor950(gert::TilingContext*);
        ge::graphStatus Parse(gert::TilingParseContext* context) {
            platform_ascendc::PlatformAscendC chip(context->GetPlatformInfo());
            chip.GetCoreMemSize(platform_ascendc::CoreMemType::UB, context->GetCompiledInfo<Known>()->ub);
            return chip.GetCurNpuArch() == NpuArch::DAV_2201 ? ge::GRAPH_SUCCESS : For950().Run();
        }
        ge::graphStatus Tile(gert::TilingContext* context) {
            int64_t how = *context->GetAttrs()->GetInt(0), count = context->GetInputInstanceInfo(0)->GetInstanceNum();
            auto* first = context->GetDynamicInputTensor(0, 0);
            OP_LOGD(context, "%s", Ops::Base::ToString(first->GetStorageShape()).c_str());
            OP_CHECK_IF(first->GetShapeSize() != LENGTH, OP_LOGE_FOR_INVALID_SHAPE(
                "Scale", Ops::Base::ToString(first->GetStorageShape()), ge::TypeUtils::DataTypeToSerialString(
                first->GetDataType())), return ge::GRAPH_FAILED);
            if (how == 3) return TilingFor950(context);
            // An optional input that is left out takes no place.
            float by[] = {float(*context->GetInputTensor(count)->GetData<int32_t>()), float(EXTRA)};
            ScalePlan plan;
            plan.inner.set_by(by);
            plan.SaveToBuffer(context->GetRawTilingData()->GetData(), context->GetRawTilingData()->GetCapacity());
            context->GetRawTilingData()->SetDataSize(how == 1 ? 4 : plan.GetDataSize());
            context->GetWorkspaceSizes(1)[0] = context->GetCompileInfo<Known>()->ub;
            context->SetNeedAtomic(how != 4);
            context->SetTilingKey(std::set<int>{0, 1, 4}.count(how) ? 10 : 11);
            return context->SetBlockDim(Ops::Base::CeilDiv(count, int64_t(8)));
        }
        ge::graphStatus Shapes(gert::InferShapeContext* context) {
            gert::Shape a{3, 1}, b{2, 1, 4}, both;
            assert(Ops::Base::BroadcastShape(&a, &b, &both) && (both == gert::Shape{2, 3, 4}));
            assert(!Ops::Base::BroadcastShape(&both, &(a = {2}), &b));
            for (size_t i = 0; context->GetDynamicInputShape(0, i); ++i) *context->GetOutputShape(i) = *context->GetInputShape(i);
            return ge::GRAPH_SUCCESS;
        }
        IMPL_OP(Scale).InferShape(Shapes).Tiling(Tile).TilingParse<Known>(Parse);
        }""",
    "scale/op_kernel/scale.cpp": """#include "kernel_operator.h"
        #include "../shared/times.h"
        #include "team.h"
        #define PLAIN 10UL
        constexpr float FACTORS = 0;
        __global__ __aicore__ void scale(GM_ADDR xs, GM_ADDR, GM_ADDR, GM_ADDR zs, GM_ADDR, GM_ADDR, GM_ADDR tiling) {
            GET_TILING_DATA(plan, tiling);
            AscendC::ListTensorDesc from(xs), to(zs);
            AscendC::TensorDesc<DTYPE_XS> x;
            uint64_t shape[1];
            x.SetShapeAddr(shape);
            for (uint32_t n = 0; TILING_KEY_IS(PLAIN) && n < from.GetSize(); ++n) {
                from.GetDesc(x, n);
                for (uint32_t i = 0; i < x.GetShape(0); ++i)
                    to.GetDataPtr<DTYPE_ZS>(n)[i] = Times(x.GetDataPtr()[i], plan.inner.by[0]) + plan.inner.by[1] - EXTRA;
            }
        }""",
}


def write(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    return root


@pytest.fixture(scope="module")
def scale(tmp_path_factory):
    root = write(tmp_path_factory.mktemp("library"), FILES)
    return ascendc.operator(root / "scale", include_dirs=[root / "inc"], defines={"EXTRA": 2})


def test_a_library_operator_runs_on_lists(scale):
    (first, second), count = scale([X, X[:3]], by=np.int32([3]))
    assert np.array_equal(first, 3 * X) and np.array_equal(second, [3, 6, 9]) and count == 0
    plan = scale.plan([X], by=np.int32([3]))
    assert plan.tiling == {"by": [3, 2]} and plan.workspace_bytes == 192 * 1024 - 256


def test_init_value_needs_set_need_atomic(scale):
    assert scale([X], by=np.int32([3]), how=4)[1] != 0


def test_torch_tensors_go_in_and_come_out(scale):
    torch = pytest.importorskip("torch")
    x, count = torch.arange(16.0), torch.ones(1, dtype=torch.int32)
    (z,), same = scale([x], by=np.int32([2]), count=count)
    assert torch.equal(z, 2 * x) and same is count


@pytest.mark.parametrize(
    ("changes", "error", "words"),
    [
        ({"how": 1}, npulab.KernelError, "reads 8 B of tiling data, and the host has given 4 B"),
        ({"how": 2}, ascendc.OperatorError, "key is 11, but scale has code only for 10"),
        ({"how": 3}, ascendc.ProgramError, r"tiling\.cpp:25 .* calls TilingFor950"),
        ({"xs": X}, ascendc.OperatorError, "needs a list for xs"),
        ({"by": np.int64([3])}, ascendc.OperatorError, r"as \(float16/float32, int32\), not"),
    ],
)
def test_a_broken_contract_is_named(scale, changes, error, words):
    with pytest.raises(error, match=words):
        scale(**{"xs": [X], "by": np.int32([3])} | changes)


def test_a_tiling_function_says_why_it_refuses(scale, capsys):
    with pytest.raises(ascendc.OperatorError, match=r"refuses xs \(2, 4\)"):
        scale([X[:8].reshape(2, 4)], by=np.int32([3]))
    assert capsys.readouterr().err == "OP_LOGE_FOR_INVALID_SHAPE: Scale, [2, 4], DT_FLOAT\n"


TEMPLATE = """#include "kernel_operator.h"
#include "register/op_def_registry.h"
ASCENDC_TPL_ARGS_DECL(Show, ASCENDC_TPL_DATATYPE_DECL(T, C_DT_FLOAT, ASCENDC_TPL_INPUT(0)),
    ASCENDC_TPL_UINT_DECL(N, ASCENDC_TPL_4_BW, ASCENDC_TPL_UI_MIX, 1, 2, 4, 64), ASCENDC_TPL_BOOL_DECL(CUBE, 0, 1));
ASCENDC_TPL_SEL(ASCENDC_TPL_ARGS_SEL(ASCENDC_TPL_DATATYPE_SEL(T, ASCENDC_TPL_INPUT(0)),
    ASCENDC_TPL_UINT_SEL(N, ASCENDC_TPL_UI_LIST, 2, 64), ASCENDC_TPL_BOOL_SEL(CUBE, 0, 1)));
template <class T, int N, bool CUBE> __global__ __aicore__ void show(GM_ADDR z, GM_ADDR, GM_ADDR) {
    *(__gm__ T*)z = N;
    if constexpr (CUBE) {
        using Side = AscendC::MatmulType<AscendC::TPosition::GM, CubeFormat::ND, half>;
        AscendC::Matmul<Side, Side, Side> product;
        product.End();
    }
}
ge::graphStatus Tile(gert::TilingContext* context) {
    int64_t n = *context->GetAttrs()->GetInt(0);
    ASCENDC_TPL_SEL_PARAM(context, context->GetInputDesc(0)->GetDataType(), n, n == 2);
    return context->SetBlockDim(1);
}
struct Show : ops::OpDef {
    explicit Show(const char* name) : OpDef(name) {
        Input("z").DataType({ge::DT_INT32}), Attr("n").Int(), AICore().SetTiling(Tile);
    }
};
OP_ADD(Show);
"""


def test_a_template_key_packs_its_arguments_as_the_vendors_does():
    show, z = ascendc.compile(TEMPLATE).Show, np.zeros(1, np.int32)
    assert show(z, 64) is None and z[0] == 64
    assert show.plan(z, 64).tiling_key == 3 << 8 | 3  # 64 is the fourth value, and int32 is 3
    for n, words in {2: "system's", 3: "no ASCENDC_TPL_ARGS_SEL", 5: "N is 5"}.items():
        with pytest.raises(ascendc.OperatorError, match=words):
            show(z, n)


def test_a_project_for_the_950_gets_one_line(tmp_path):
    write(tmp_path, {"op_host/a.cpp": "", "op_kernel/a_apt.cpp": ""})
    with pytest.raises(ascendc.CompileError, match=r"\A.* for the Ascend 950.*\Z"):
        ascendc.operator(tmp_path)
