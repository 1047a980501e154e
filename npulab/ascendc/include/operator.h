// The host side of an operator project: its prototype, and the contexts of inference and tiling.
#pragma once
#include "host.h"

namespace ge {
using graphStatus = uint32_t;
constexpr graphStatus GRAPH_SUCCESS = 0, GRAPH_FAILED = 0xFFFFFFFF, GRAPH_PARAM_INVALID = 50331649;
enum Format { FORMAT_NCHW, FORMAT_NHWC, FORMAT_ND };
inline int GetSizeByDataType(DataType type) { return npulab::ask<int>("size_of", type); }
struct TypeUtils {
    static bool GetDataTypeLength(DataType type, uint32_t& length) { return length = GetSizeByDataType(type); }
};
}  // namespace ge
#define C_DT_FLOAT ge::DT_FLOAT
#define C_DT_FLOAT16 ge::DT_FLOAT16
#define C_DT_BF16 ge::DT_BF16
#define C_DT_INT8 ge::DT_INT8
#define C_DT_INT32 ge::DT_INT32

// prototype.py fills and reads these structs, and has their layouts.
namespace gert {
struct Shape {
    size_t rank = 0;
    int64_t dims[8] = {};
    Shape() = default;
    Shape(std::initializer_list<int64_t> sizes) { for (int64_t size : sizes) AppendDim(size); }
    size_t GetDimNum() const { return rank; }
    void SetDimNum(size_t count) { rank = count; }
    int64_t GetDim(size_t axis) const { return axis < 8 ? dims[axis] : INT64_MIN; }
    void SetDim(size_t axis, int64_t size) { (*this)[axis] = size, rank = max(rank, axis + 1); }
    Shape& AppendDim(int64_t size) { return SetDim(rank, size), *this; }
    int64_t& operator[](size_t axis) { return ascendc_assert(axis < 8), dims[axis]; }
    int64_t operator[](size_t axis) const { return GetDim(axis); }
    bool IsScalar() const { return !rank; }
    int64_t GetShapeSize() const { return ge::Shape(npulab::List<int64_t>(dims, rank)).GetShapeSize(); }
    bool operator==(const Shape& other) const { return rank == other.rank && !memcmp(dims, other.dims, rank * sizeof *dims); }
    bool operator!=(const Shape& other) const { return !(*this == other); }
};

// In the format ND, a tensor's description, its shape and its storage's shape say the same.
struct Tensor {
    Shape shape;
    int64_t dtype, present;
    const Shape& GetOriginShape() const { return shape; }
    const Shape& GetStorageShape() const { return shape; }
    const Tensor& GetShape() const { return *this; }
    int64_t GetShapeSize() const { return shape.GetShapeSize(); }
    ge::DataType GetDataType() const { return ge::DataType(dtype); }
    size_t GetSize() const { return GetShapeSize() * ge::GetSizeByDataType(GetDataType()); }
    template <class T> const T* GetData() const {  // null unless the prototype says ValueDepend
        void* values = malloc(GetSize());
        return npulab::ask<bool>("values_of", present - 1, (uint64_t)values) ? (T*)values : nullptr;
    }
};
using StorageShape = Tensor;
using CompileTimeTensorDesc = Tensor;

template <class T> struct TypedContinuousVector {
    size_t size;
    alignas(8) char bytes[512];
    size_t GetSize() const { return size; }
    const T* GetData() const { return (const T*)bytes; }
};
using ContinuousVector = TypedContinuousVector<void>;

struct RuntimeAttrs {
    size_t count;
    ContinuousVector each[16];
    size_t GetAttrNum() const { return count; }
    template <class T> const T* GetAttrPointer(size_t index) const {
        return index >= count ? nullptr : (const T*)(std::is_class_v<T> ? (const char*)&each[index] : each[index].bytes);
    }
    auto GetInt(size_t index) const { return GetAttrPointer<int64_t>(index); }
    auto GetFloat(size_t index) const { return GetAttrPointer<float>(index); }
    auto GetBool(size_t index) const { return GetAttrPointer<bool>(index); }
    auto GetStr(size_t index) const { return GetAttrPointer<char>(index); }
    auto GetListInt(size_t index) const { return GetAttrPointer<TypedContinuousVector<int64_t>>(index); }
    auto GetListFloat(size_t index) const { return GetAttrPointer<TypedContinuousVector<float>>(index); }
};

struct TilingData {
    size_t size;
    alignas(8) char bytes[8192];
    void* GetData() { return bytes; }
    size_t GetCapacity() const { return sizeof bytes; }
    size_t GetDataSize() const { return size; }
    void SetDataSize(size_t bytes) { size = bytes; }
    template <class T> ge::graphStatus Append(const T* values, size_t count) {
        if (count > (sizeof bytes - size) / sizeof(T)) return ge::GRAPH_FAILED;
        return memcpy(bytes + size, values, count * sizeof(T)), size += count * sizeof(T), ge::GRAPH_SUCCESS;
    }
    template <class T> ge::graphStatus Append(const T& value) { return Append(&value, 1); }
};

struct Node {
    Tensor inputs[16], outputs[16];
    RuntimeAttrs attrs;
    TilingData tiling;
    uint64_t block_dim, tiling_key, workspaces[16];

    const char* GetNodeName() const { return "operator"; }
    const RuntimeAttrs* GetAttrs() const { return &attrs; }
    const Tensor* GetInputTensor(size_t index) const { return find(inputs, index); }
    const Tensor* GetInputDesc(size_t index) const { return find(inputs, index); }
    const Tensor* GetOutputDesc(size_t index) const { return find(outputs, index); }
    const Tensor* GetOptionalInputTensor(size_t index) const { return find(inputs, index); }
    const Tensor* GetRequiredInputTensor(size_t index) const { return find(inputs, index); }
    const Tensor* GetOptionalInputDesc(size_t index) const { return find(inputs, index); }
    static const Tensor* find(const Tensor* among, size_t index) { return index < 16 && among[index].present ? among + index : nullptr; }
};
struct InferShapeContext : Node {
    const Shape* GetInputShape(size_t index) const { return (const Shape*)find(inputs, index); }
    const Shape* GetOptionalInputShape(size_t index) const { return GetInputShape(index); }
    Shape* GetOutputShape(size_t index) { return (Shape*)find(outputs, index); }
};
struct InferDataTypeContext : Node {
    ge::DataType GetInputDataType(size_t index) const { return find(inputs, index) ? inputs[index].GetDataType() : ge::DT_UNDEFINED; }
    ge::graphStatus SetOutputDataType(size_t index, ge::DataType type) {
        return find(outputs, index) ? (outputs[index].dtype = type, ge::GRAPH_SUCCESS) : ge::GRAPH_FAILED;
    }
};
struct TilingContext : Node {
    const StorageShape* GetInputShape(size_t index) const { return find(inputs, index); }
    const StorageShape* GetOptionalInputShape(size_t index) const { return find(inputs, index); }
    const StorageShape* GetOutputShape(size_t index) const { return find(outputs, index); }
    void* GetPlatformInfo() { return this; }
    TilingData* GetRawTilingData() { return &tiling; }
    template <class T> T* GetTilingData() { return tiling.size = sizeof(T), sizeof(T) <= sizeof tiling.bytes ? (T*)tiling.bytes : nullptr; }
    size_t GetWorkspaceNum() const { return 16; }
    size_t* GetWorkspaceSizes(size_t count) { return count <= 16 ? (size_t*)workspaces : nullptr; }
    ge::graphStatus SetBlockDim(uint32_t blocks) { return block_dim = blocks, ge::GRAPH_SUCCESS; }
    ge::graphStatus SetTilingKey(uint64_t key) { return tiling_key = key, ge::GRAPH_SUCCESS; }
    ge::graphStatus SetScheduleMode(uint32_t) { return ge::GRAPH_SUCCESS; }
    uint32_t GetBlockDim() const { return block_dim; }
    uint64_t GetTilingKey() const { return tiling_key; }
};
struct TilingParseContext {};
}  // namespace gert

namespace npulab {
// One operator's three functions, however they are registered.
struct Steps {
    const char* name;
    ge::graphStatus (*shape)(gert::InferShapeContext*);
    ge::graphStatus (*dtype)(gert::InferDataTypeContext*);
    ge::graphStatus (*tiling)(gert::TilingContext*);
    Steps& InferShape(decltype(shape) step) { return shape = step, *this; }
    Steps& InferDataType(decltype(dtype) step) { return dtype = step, *this; }
    Steps& Tiling(decltype(tiling) step) { return tiling = step, *this; }
    Steps& SetTiling(decltype(tiling) step) { return Tiling(step); }
    template <class T, class F> Steps& TilingParse(F) { return *this; }
    template <class... T> Steps& AddConfig(const char* chip, T&...) { return tell("declare", name, "chip", chip), *this; }
};

inline Steps& steps_of(const char* name) {
    static Steps all[64];
    for (Steps& each : all)
        if (!each.name || !strcmp(each.name, name)) return each.name = name, each;
    return failed("a project has at most 64 operators"), all[0];
}

// Python looks at the node, and may change it, before the first step and after each.
extern "C" __attribute__((used)) inline int npulab_plan() {
    static gert::Node node;
    char name[256] = {};
    ask<int>("choose", (uint64_t)name, (uint64_t)&node, sizeof node);
    Steps& steps = steps_of(name);
    auto status = [](auto step, auto* context) { return step ? (int64_t)step(context) : -1; };
    tell("shapes_inferred", status(steps.shape, (gert::InferShapeContext*)&node));
    tell("dtypes_inferred", status(steps.dtype, (gert::InferDataTypeContext*)&node));
    tell("tiled", status(steps.tiling, (gert::TilingContext*)&node));
    return 0;
}
}  // namespace npulab

namespace ops {
enum Option { IGNORE, OPTIONAL, REQUIRED, DYNAMIC };
enum class DependScope { ALL, TILING };

// An input, an output or an attribute. Each setter tells Python, which keeps the prototype.
struct OpParamDef {
    const char *op, *role, *name;
    template <class T> OpParamDef& set(const char* what, const T& value) { return npulab::tell("declare", op, role, name, what, value), *this; }
    OpParamDef& ParamType(Option option) { return set("option", option); }
    OpParamDef& AttrType(Option option) { return set("option", option); }
    OpParamDef& DataType(const npulab::List<ge::DataType>& types) { return set("dtypes", npulab::items((int*)types.first, types.count)); }
    OpParamDef& ValueDepend(Option, DependScope = DependScope::ALL) { return set("on_host", true); }
    OpParamDef& InitValue(double value) { return set("default", value); }
    OpParamDef& Format(const npulab::List<ge::Format>&) { return *this; }
    OpParamDef& UnknownShapeFormat(const npulab::List<ge::Format>&) { return *this; }
    OpParamDef& AutoContiguous() { return *this; }
    OpParamDef& Int(int64_t value = 0) { return set("kind", "int64").set("default", value); }
    OpParamDef& Float(float value = 0) { return set("kind", "float32").set("default", value); }
    OpParamDef& Bool(bool value = false) { return set("kind", "bool").set("default", value); }
    OpParamDef& String(const char* value = "") { return set("kind", "str").set("default", value); }
    OpParamDef& ListInt(const npulab::List<int64_t>& values = {}) { return set("kind", "int64").set("default", values); }
    OpParamDef& ListFloat(const npulab::List<float>& values = {}) { return set("kind", "float32").set("default", values); }
};

struct OpAICoreConfig {  // steers the vendor's build, and changes nothing here
    OpAICoreConfig& DynamicCompileStaticFlag(bool) { return *this; }
    OpAICoreConfig& DynamicFormatFlag(bool) { return *this; }
    OpAICoreConfig& DynamicRankSupportFlag(bool) { return *this; }
    OpAICoreConfig& DynamicShapeSupportFlag(bool) { return *this; }
    OpAICoreConfig& NeedCheckSupportFlag(bool) { return *this; }
    OpAICoreConfig& PrecisionReduceFlag(bool) { return *this; }
    OpAICoreConfig& ExtendCfgInfo(const char*, const char*) { return *this; }
};

struct OpDef {
    npulab::Steps& steps;
    explicit OpDef(const char* name) : steps(npulab::steps_of(name)) {}
    OpParamDef Input(const char* name) { return {steps.name, "input", name}; }
    OpParamDef Output(const char* name) { return {steps.name, "output", name}; }
    OpParamDef Attr(const char* name) { return {steps.name, "attribute", name}; }
    OpDef& SetInferShape(decltype(steps.shape) step) { return steps.InferShape(step), *this; }
    OpDef& SetInferDataType(decltype(steps.dtype) step) { return steps.InferDataType(step), *this; }
    npulab::Steps& AICore() { return steps; }
};
}  // namespace ops

#define OP_ADD(name, ...) static name npulab_operator_##name(#name)
#define IMPL_OP(name) static auto& npulab_steps_##name = npulab::steps_of(#name)
#define IMPL_OP_INFERSHAPE(name) static auto& npulab_shape_##name = npulab::steps_of(#name)
#define IMPL_OP_OPTILING(name) static auto& npulab_tiling_##name = npulab::steps_of(#name)
#define GET_TPL_TILING_KEY(...) npulab::ask<uint64_t>("template_key", __VA_ARGS__)
#define ASCENDC_TPL_SEL_PARAM(context, ...) context->SetTilingKey(GET_TPL_TILING_KEY(__VA_ARGS__))
#define OP_LOGD(...)
#define OP_LOGI(...)
#define OP_LOGW(...)
#define OP_LOGE(node, format, ...) fprintf(stderr, format "\n", ##__VA_ARGS__)
#define OP_CHECK_IF(condition, log, leave) if (condition) { log; leave; }
#define OP_CHECK_NULL_WITH_CONTEXT(context, pointer) if (!(pointer)) return ge::GRAPH_FAILED
