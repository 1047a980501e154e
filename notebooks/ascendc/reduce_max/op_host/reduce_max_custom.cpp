// The host side of lesson 04's ReduceMax: inference, tiling and the prototype.
#include <algorithm>
#include "register/op_def_registry.h"
#include "tiling/platform/platform_ascendc.h"
#include "../op_kernel/max_tiling.h"

static ge::graphStatus ShapeOfMax(gert::InferShapeContext* context) {
    const gert::Shape* x = context->GetInputShape(0);
    int64_t axis = *context->GetAttrs()->GetInt(0), axes = x->GetDimNum();
    if (axis < 0 || axis >= axes || x->GetShapeSize() == 0) return ge::GRAPH_FAILED;
    gert::Shape* z = context->GetOutputShape(0);
    z->SetDimNum(0);
    for (int64_t i = 0; i < axes; i++) {
        if (i != axis) z->AppendDim(x->GetDim(i));
    }
    return ge::GRAPH_SUCCESS;
}

static ge::graphStatus TypeOfMax(gert::InferDataTypeContext* context) {
    return context->SetOutputDataType(0, context->GetInputDataType(0));
}

static ge::graphStatus PlanMax(gert::TilingContext* context) {
    gert::Shape shape = context->GetInputShape(0)->GetStorageShape();
    uint32_t size = ge::GetSizeByDataType(context->GetInputDesc(0)->GetDataType());
    int64_t axis = *context->GetAttrs()->GetInt(0);

    MaxTiling* t = context->GetTilingData<MaxTiling>();
    t->outer = 1;
    for (int64_t i = 0; i < axis; i++) t->outer *= shape.GetDim(i);
    t->length = shape.GetDim(axis);
    t->inner = shape.GetShapeSize() / t->outer / t->length;
    bool rows = t->inner == 1 && t->length <= TILE_BYTES / size;
    t->strip = rows ? 1 : std::min(TILE_BYTES / t->length / 32, 8u) * 32 / size;
    if (t->strip == 0) return ge::GRAPH_FAILED;  // the axis does not fit a tile
    uint32_t jobs = t->outer * ((t->inner + t->strip - 1) / t->strip);

    platform_ascendc::PlatformAscendC chip(context->GetPlatformInfo());
    context->SetBlockDim(std::min(chip.GetCoreNumAiv(), jobs));
    context->SetTilingKey(rows ? 1 : 2);
    context->GetWorkspaceSizes(1)[0] = 0;
    return ge::GRAPH_SUCCESS;
}

namespace ops {
class ReduceMaxCustom : public OpDef {
public:
    explicit ReduceMaxCustom(const char* name) : OpDef(name) {
        this->Input("x").ParamType(REQUIRED)
            .DataType({ge::DT_FLOAT16, ge::DT_FLOAT}).Format({ge::FORMAT_ND, ge::FORMAT_ND});
        this->Output("z").ParamType(REQUIRED)
            .DataType({ge::DT_FLOAT16, ge::DT_FLOAT}).Format({ge::FORMAT_ND, ge::FORMAT_ND});
        this->Attr("axis").Int();
        this->SetInferShape(ShapeOfMax).SetInferDataType(TypeOfMax);
        this->AICore().SetTiling(PlanMax).AddConfig("ascend910b");
    }
};
OP_ADD(ReduceMaxCustom);
}
