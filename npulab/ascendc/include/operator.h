// The host side of an operator project: its prototype, and the contexts of inference and tiling.
#pragma once
#include "host.h"
#ifdef _LIBCPP_VECTOR  // the vendor's headers leave these three in the open
#include <map>
using std::map, std::string, std::vector;
#endif

namespace ge {
using graphStatus = uint32_t;
using char_t = char;
constexpr graphStatus GRAPH_SUCCESS = 0, GRAPH_FAILED = 0xFFFFFFFF, GRAPH_PARAM_INVALID = 50331649;
constexpr graphStatus GRAPH_PARAM_OUT_OF_RANGE = 50331650, GRAPH_NULL_PTR = 50331651;
constexpr int64_t UNKNOWN_DIM = -1, UNKNOWN_DIM_NUM = -2;
inline int GetSizeByDataType(DataType type) { return npulab::ask<int>("size_of", +type); }
inline int64_t GetSizeInBytes(int64_t n, DataType type) { return n * GetSizeByDataType(type); }
inline int32_t GetPrimaryFormat(int32_t format) { return format & 0xFF; }
}  // namespace ge

// prototype.py fills and reads these structs, and has their layouts.
namespace gert {
struct Shape {
    static constexpr size_t kMaxDimNum = 25;
    size_t rank = 0;
    int64_t dims[kMaxDimNum] = {};
    Shape() = default;
    Shape(std::initializer_list<int64_t> sizes) { for (int64_t size : sizes) AppendDim(size); }
    size_t GetDimNum() const { return rank; }
    void SetDimNum(size_t count) { rank = count; }
    int64_t GetDim(size_t axis) const { return axis < kMaxDimNum ? dims[axis] : INT64_MIN; }
    void SetDim(size_t axis, int64_t size) { (*this)[axis] = size, rank = max(rank, axis + 1); }
    Shape& AppendDim(int64_t size) { return SetDim(rank, size), *this; }
    int64_t& operator[](size_t axis) { return ascendc_assert(axis < kMaxDimNum), dims[axis]; }
    int64_t operator[](size_t axis) const { return GetDim(axis); }
    void SetScalar() { rank = 0; }
    bool IsScalar() const { return !rank; }
    auto GetShapeSize() const { return ge::Shape(npulab::List(dims, rank)).GetShapeSize(); }
    bool operator==(const Shape& other) const { return rank == other.rank && !memcmp(dims, other.dims, rank * sizeof *dims); }
    bool operator!=(const Shape& other) const { return !(*this == other); }
};

// In a plain format, a tensor's description, its shape and its storage's shape say the same.
struct Tensor {
    Shape shape;
    int64_t dtype, format, parameter;
    const Shape& GetOriginShape() const { return shape; }
    const Shape& GetStorageShape() const { return shape; }
    const Tensor& GetShape() const { return *this; }
    int64_t GetShapeSize() const { return shape.GetShapeSize(); }
    ge::DataType GetDataType() const { return ge::DataType(dtype); }
    ge::Format GetStorageFormat() const { return ge::Format(format); }
    ge::Format GetOriginFormat() const { return ge::Format(format); }
    const Tensor& GetFormat() const { return *this; }
    size_t GetSize() const { return GetShapeSize() * ge::GetSizeByDataType(GetDataType()); }
    template <class T> const T* GetData() const {  // null unless the prototype says ValueDepend
        void* values = malloc(GetSize());
        return npulab::ask<bool>("values_of", parameter, (uint64_t)values) ? (T*)values : nullptr;
    }
    const void* GetAddr() const { return GetData<char>(); }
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
    ContinuousVector each[64];
    size_t GetAttrNum() const { return count; }
    template <class T> const T* GetAttrPointer(size_t index) const {
        return index >= count ? nullptr : (const T*)(std::is_class_v<T> ? (const char*)&each[index] : each[index].bytes);
    }
    auto GetInt(size_t index) const { return GetAttrPointer<int64_t>(index); }
    auto GetFloat(size_t index) const { return GetAttrPointer<float>(index); }
    auto GetBool(size_t index) const { return GetAttrPointer<bool>(index); }
    auto GetStr(size_t index) const { return GetAttrPointer<char>(index); }
    auto GetListInt(size_t n) const { return GetAttrPointer<TypedContinuousVector<int64_t>>(n); }
    auto GetListFloat(size_t n) const { return GetAttrPointer<TypedContinuousVector<float>>(n); }
};

struct TilingData {
    size_t size;
    alignas(8) char bytes[1 << 16];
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

// A parameter of the prototype has one tensor, or none if it is optional, or several if DYNAMIC.
struct AnchorInstanceInfo {
    size_t first, count;
    size_t GetInstanceNum() const { return count; }
};
struct Tensors {
    size_t count, parameter_count;
    AnchorInstanceInfo parameters[64];
    Tensor each[512];
    const Tensor* at(size_t index) const { return index < count ? each + index : nullptr; }
    auto info(size_t index) const { return index < parameter_count ? parameters + index : nullptr; }
    const Tensor* of(size_t index, size_t nth = 0) const {
        return info(index) && nth < info(index)->count ? at(info(index)->first + nth) : nullptr;
    }
};
// GetInput… counts the tensors that a call has, and the other three count the parameters.
#define NPULAB_INPUTS(What, Type) \
    auto GetInput##What(size_t index) const { return (const Type*)inputs.at(index); } \
    auto GetRequiredInput##What(size_t index) const { return (const Type*)inputs.of(index); } \
    auto GetOptionalInput##What(size_t index) const { return (const Type*)inputs.of(index); } \
    auto GetDynamicInput##What(size_t i, size_t n) const { return (const Type*)inputs.of(i, n); }

struct Node {
    char name[256];
    Tensors inputs, outputs;
    RuntimeAttrs attrs;
    TilingData tiling;
    uint64_t block_dim, tiling_key, needs_atomic, workspaces[16];
    void* compile_info;

    const char* GetNodeName() const { return name; }
    const char* GetNodeType() const { return name; }
    const RuntimeAttrs* GetAttrs() const { return &attrs; }
    const Node* GetComputeNodeInfo() const { return this; }
    size_t GetInputsNum() const { return inputs.count; }
    size_t GetOutputsNum() const { return outputs.count; }
    size_t GetIrInputsNum() const { return inputs.parameter_count; }
    size_t GetComputeNodeInputNum() const { return inputs.count; }
    size_t GetComputeNodeOutputNum() const { return outputs.count; }
    auto GetInputInstanceInfo(size_t index) const { return inputs.info(index); }
    auto GetIrInputInstanceInfo(size_t index) const { return inputs.info(index); }
    auto GetIrOutputInstanceInfo(size_t index) const { return outputs.info(index); }
    auto GetOutputDesc(size_t index) const { return outputs.at(index); }
    fe::PlatFormInfos* GetPlatformInfo() const { return (fe::PlatFormInfos*)this; }
    NPULAB_INPUTS(Tensor, Tensor)
    NPULAB_INPUTS(Desc, Tensor)
};
using ComputeNodeInfo = Node;
using ExtendedKernelContext = Node;
struct InferShapeContext : Node {
    NPULAB_INPUTS(Shape, Shape)
    Shape* GetOutputShape(size_t index) { return (Shape*)outputs.at(index); }
};
struct InferDataTypeContext : Node {
    static auto of(const Tensor* it) { return it ? it->GetDataType() : ge::DT_UNDEFINED; }
    auto GetInputDataType(size_t index) const { return of(inputs.at(index)); }
    auto GetOptionalInputDataType(size_t index) const { return of(inputs.of(index)); }
    auto GetDynamicInputDataType(size_t index, size_t n) const { return of(inputs.of(index, n)); }
    auto GetOutputDataType(size_t index) const { return of(outputs.at(index)); }
    ge::graphStatus SetOutputDataType(size_t index, ge::DataType type) {
        if (!outputs.at(index)) return ge::GRAPH_FAILED;
        return outputs.each[index].dtype = type, ge::GRAPH_SUCCESS;
    }
};
struct TilingParseContext : Node {
    template <class T> T* GetCompiledInfo() const { return (T*)compile_info; }
};
struct TilingContext : Node {
    NPULAB_INPUTS(Shape, StorageShape)
    const StorageShape* GetOutputShape(size_t index) const { return outputs.at(index); }
    template <class T = void> const T* GetCompileInfo() const { return (T*)compile_info; }
    TilingData* GetRawTilingData() { return &tiling; }
    template <class T> T* GetTilingData() { return tiling.size = sizeof(T), sizeof(T) <= sizeof tiling.bytes ? (T*)tiling.bytes : nullptr; }
    size_t GetWorkspaceNum() const { return 16; }
    size_t* GetWorkspaceSizes(size_t count) { return count <= 16 ? (size_t*)workspaces : nullptr; }
    ge::graphStatus SetBlockDim(uint32_t blocks) { return block_dim = blocks, ge::GRAPH_SUCCESS; }
    ge::graphStatus SetTilingKey(uint64_t key) { return tiling_key = key, ge::GRAPH_SUCCESS; }
    ge::graphStatus SetNeedAtomic(bool needs) { return needs_atomic = needs, ge::GRAPH_SUCCESS; }
    ge::graphStatus SetScheduleMode(uint32_t) { return ge::GRAPH_SUCCESS; }
    ge::graphStatus SetLocalMemorySize(uint32_t) { return ge::GRAPH_SUCCESS; }  // for the 950
    uint32_t GetBlockDim() const { return block_dim; }
    uint64_t GetTilingKey() const { return tiling_key; }
    int32_t GetDeterministic() const { return 0; }
};
}  // namespace gert

// A setting that steers a graph or the vendor's build, and changes nothing in a call.
#define NPULAB_IDLE(name) template <class... T> auto& name(const T&...) { return *this; }

namespace ops {
enum Option { IGNORE, OPTIONAL, REQUIRED, DYNAMIC };
enum class DependScope { ALL, TILING };

// An input, an output or an attribute. Each setter tells Python, which keeps the prototype.
struct OpParamDef {
    const char *owner, *role, *name;
    template <class T> using List = const npulab::List<T>&;
    template <class T> OpParamDef& set(const char* what, const T& value) {
        return npulab::tell("declare", owner, role, name, what, value), *this;
    }
    auto numbers(List<ge::DataType> all) { return npulab::items((int*)all.first, all.count); }
    auto& ParamType(Option option) { return set("option", option); }
    auto& AttrType(Option option) { return set("option", option); }
    auto& DataType(List<ge::DataType> types) { return set("dtypes", numbers(types)); }
    auto& Format(List<ge::Format> formats) { return set("formats", formats); }
    auto& DataTypeList(List<ge::DataType> types) { return DataType(types).set("is_free", true); }
    auto& FormatList(List<ge::Format> formats) { return Format(formats); }
    auto& ValueDepend(Option, DependScope = DependScope::ALL) { return set("on_host", true); }
    auto& InitValue(double value) { return set("default", value); }
    auto& OutputShapeDependOnCompute() { return set("is_open", true); }
    auto& UnknownShapeFormat(List<ge::Format>) { return *this; }
    NPULAB_IDLE(AutoContiguous) NPULAB_IDLE(IgnoreContiguous) NPULAB_IDLE(Version)
    NPULAB_IDLE(Scalar) NPULAB_IDLE(ScalarList) NPULAB_IDLE(To)
    template <class T> auto& as(const char* kind, T value) { return set("kind", kind).set("default", value); }
    auto& Int(int64_t value = 0) { return as("int64", value); }
    auto& Float(float value = 0) { return as("float32", value); }
    auto& Bool(bool value = false) { return as("bool", value); }
    auto& String(const char* value = "") { return as("str", value); }
    auto& ListInt(List<int64_t> values = {}) { return as("int64", values); }
    auto& ListFloat(List<float> values = {}) { return as("float32", values); }
    auto& ListBool(List<bool> values = {}) { return as("bool", values); }
};

struct Parameters {
    const char* owner;
    OpParamDef Input(const char* name) { return {owner, "input", name}; }
    OpParamDef Output(const char* name) { return {owner, "output", name}; }
    OpParamDef Attr(const char* name) { return {owner, "attribute", name}; }
};

// What it declares holds on the chips that it is added for.
struct OpAICoreConfig : Parameters {
    OpAICoreConfig(const char* = "") : Parameters{npulab::describe("config", 0)} {}
    NPULAB_IDLE(DynamicCompileStaticFlag) NPULAB_IDLE(DynamicFormatFlag) NPULAB_IDLE(ExtendCfgInfo)
    NPULAB_IDLE(DynamicRankSupportFlag) NPULAB_IDLE(DynamicShapeSupportFlag)
    NPULAB_IDLE(NeedCheckSupportFlag) NPULAB_IDLE(PrecisionReduceFlag)
};
}  // namespace ops

namespace npulab {
using ShapeStep = ge::graphStatus (*)(gert::InferShapeContext*);
using DtypeStep = ge::graphStatus (*)(gert::InferDataTypeContext*);

// One operator's functions, however they are registered.
struct Steps {
    const char* name;
    ShapeStep shape;
    DtypeStep dtype;
    ge::graphStatus (*parse)(gert::TilingParseContext*);
    ge::graphStatus (*tiling)(gert::TilingContext*);
    void* compile_info;
    Steps& InferShape(decltype(shape) step) { return shape = step, *this; }
    Steps& InferDataType(decltype(dtype) step) { return dtype = step, *this; }
    Steps& Tiling(decltype(tiling) step, size_t = 0) { return tiling = step, *this; }
    Steps& SetTiling(decltype(tiling) step) { return Tiling(step); }
    template <class T> Steps& TilingParse(decltype(parse) step) {
        static T info;
        return compile_info = &info, parse = step, *this;
    }
    Steps& InputsDataDependency(List<int32_t> all) { return tell("depends", name, all), *this; }
    Steps& TilingInputsDataDependency(List<int32_t> all) { return InputsDataDependency(all); }
    NPULAB_IDLE(GenSimplifiedKey)
    Steps& AddConfig(const char* chip, const ops::OpAICoreConfig& config = {}) {
        return tell("chip", name, chip, config.owner), *this;
    }
};

inline Steps& steps_of(const char* name) {
    static Steps all[256];
    for (Steps& each : all)
        if (!each.name || !strcmp(each.name, name)) return each.name = name, each;
    return failed("a project has at most 256 operators"), all[0];
}

// Python looks at the node, and may change it, before the first step and after each.
extern "C" __attribute__((used)) inline int npulab_plan() {
    static gert::Node node;
    ask<int>("choose", uint64_t(&node), sizeof node);
    Steps& steps = steps_of(node.name);
    node.compile_info = steps.compile_info;
    auto status = [](auto step, auto* context) { return step ? (int64_t)step(context) : -1; };
    tell("shapes_inferred", status(steps.shape, (gert::InferShapeContext*)&node));
    tell("dtypes_inferred", status(steps.dtype, (gert::InferDataTypeContext*)&node));
    tell("parsed", status(steps.parse, (gert::TilingParseContext*)&node));
    tell("tiled", status(steps.tiling, (gert::TilingContext*)&node));
    return 0;
}

template <class... T> uint64_t template_key(const char* declared, T... values) {
    return ask<uint64_t>("template_key", declared, uint64_t(values)...);
}

// For the other logging macros, which building/sources.py defines as it meets them.
template <class T> auto plain(const T& text, int) -> decltype(text.c_str()) { return text.c_str(); }
template <class T> const T& plain(const T& value, long) { return value; }
template <class... T> void log(const T&... values) { tell("log", plain(values, 0)...); }
}  // namespace npulab

namespace ops {
struct OpDef : Parameters {
    explicit OpDef(const char* name) : Parameters{name} {}
    npulab::Steps& AICore() { return npulab::steps_of(owner); }
    auto& SetInferShape(npulab::ShapeStep step) { return AICore().shape = step, *this; }
    auto& SetInferDataType(npulab::DtypeStep step) { return AICore().dtype = step, *this; }
};
}  // namespace ops

#define OP_ADD(name, ...) NPULAB_NOTE(operator, name) static name npulab_operator_##name(#name)
#define NPULAB_STEPS(name, kind) NPULAB_NOTE(steps, name) \
    static auto& npulab_##kind##name = npulab::steps_of(#name)
#define IMPL_OP(name) NPULAB_STEPS(name, steps)
#define IMPL_OP_INFERSHAPE(name) NPULAB_STEPS(name, shape)
#define IMPL_OP_OPTILING(name) NPULAB_STEPS(name, tiling)
#define OP_LOGE(node, format, ...) fprintf(stderr, format "\n", ##__VA_ARGS__)
#define OP_CHECK_IF(condition, log, leave) if (condition) { log; leave; }
#define OP_CHECK_NULL_WITH_CONTEXT(context, pointer) if (!(pointer)) return ge::GRAPH_FAILED
