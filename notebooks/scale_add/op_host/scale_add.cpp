// The host side of ScaleAdd: z = x + alpha * y.
#include "register/op_def_registry.h"
#include "tiling/platform/platform_ascendc.h"
#include "scale_add_tiling.h"

static ge::graphStatus InferShape(gert::InferShapeContext* context) {
    const gert::Shape* x = context->GetInputShape(0);
    const gert::Shape* y = context->GetInputShape(1);
    if (*x != *y) return ge::GRAPH_FAILED;
    *context->GetOutputShape(0) = *x;
    return ge::GRAPH_SUCCESS;
}

static ge::graphStatus InferDataType(gert::InferDataTypeContext* context) {
    return context->SetOutputDataType(0, context->GetInputDataType(0));
}

static ge::graphStatus TilingFunc(gert::TilingContext* context) {
    platform_ascendc::PlatformAscendC chip(context->GetPlatformInfo());
    uint64_t ubBytes;
    chip.GetCoreMemSize(platform_ascendc::CoreMemType::UB, ubBytes);
    uint32_t total = context->GetInputShape(0)->GetStorageShape().GetShapeSize();
    uint32_t perBlock = 32 / ge::GetSizeByDataType(context->GetInputDesc(0)->GetDataType());
    float alpha = *context->GetAttrs()->GetFloat(0);

    uint32_t blocks = (total + perBlock - 1) / perBlock;
    uint32_t cores = std::clamp(blocks / 64, 1u, chip.GetCoreNumAiv());  // 2 KiB or more each
    optiling::ScaleAddTiling tiling;
    tiling.set_total(total);
    tiling.set_smallShare(blocks / cores * perBlock);
    tiling.set_bigCores(blocks % cores);
    tiling.set_tile(ubBytes / 32 / 6 * perBlock);  // three queues of two buffers
    tiling.set_alpha(alpha);

    gert::TilingData* raw = context->GetRawTilingData();
    tiling.SaveToBuffer(raw->GetData(), raw->GetCapacity());
    raw->SetDataSize(tiling.GetDataSize());
    context->SetBlockDim(cores);
    context->SetTilingKey(alpha == 1 ? 1 : 2);
    context->GetWorkspaceSizes(1)[0] = 0;
    return ge::GRAPH_SUCCESS;
}

namespace ops {
class ScaleAdd : public OpDef {
public:
    explicit ScaleAdd(const char* name) : OpDef(name) {
        this->Input("x").ParamType(REQUIRED)
            .DataType({ge::DT_FLOAT16, ge::DT_FLOAT}).Format({ge::FORMAT_ND, ge::FORMAT_ND});
        this->Input("y").ParamType(REQUIRED)
            .DataType({ge::DT_FLOAT16, ge::DT_FLOAT}).Format({ge::FORMAT_ND, ge::FORMAT_ND});
        this->Output("z").ParamType(REQUIRED)
            .DataType({ge::DT_FLOAT16, ge::DT_FLOAT}).Format({ge::FORMAT_ND, ge::FORMAT_ND});
        this->Attr("alpha").AttrType(OPTIONAL).Float(1.0f);

        this->SetInferShape(::InferShape).SetInferDataType(::InferDataType);
        this->AICore().SetTiling(TilingFunc).AddConfig("ascend910b");
    }
};
OP_ADD(ScaleAdd);
}
