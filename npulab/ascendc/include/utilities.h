// The helpers that the vendor's operator libraries share. These need the C++ library.
#pragma once
#include <memory>
#include <string>

#include "operator.h"

namespace ge {
struct TypeUtils {
    static bool GetDataTypeLength(DataType type, uint32_t& bytes) {
        return int(bytes = GetSizeByDataType(type)) > 0;
    }
    static std::string DataTypeToSerialString(DataType type) { return npulab::describe("DT", +type); }
    static std::string FormatToSerialString(Format kind) { return npulab::describe("FORMAT", kind); }
};
}  // namespace ge

// The templates yield to a project's own of their name. A divisor of 0 leaves the value as it is.
namespace Ops::Base {
template <class T, class... None> T FloorDiv(T a, T b, None...) { return b ? a / b : a; }
template <class T, class... None> T CeilDiv(T a, T b, None...) { return b ? a / b + (a % b && (a < 0) == (b < 0)) : a; }
template <class T, class... None> T FloorAlign(T a, T b, None...) { return b ? a / b * b : 0; }
template <class T, class... None> T CeilAlign(T a, T b, None...) { return CeilDiv(a, b) * b; }
template <class T> uint32_t GetUbBlockSize(T*) { return AscendC::ONE_BLK_SIZE; }
template <class T> uint32_t GetVRegSize(T*) { return AscendC::ONE_REPEAT_BYTE_SIZE; }
template <class T> bool IsRegbaseSocVersion(T*) { return false; }
template <class T> std::string GetOpInfo(const T&) { return ""; }
inline const char* GetSafeStr(const std::string& text) { return text.c_str(); }

// A call knows all its shapes. Only a graph has unknown ones.
template <class T> bool IsUnknownRank(const T& shape) { return shape == T{-2}; }
template <class T> bool IsUnknownShape(const T& shape) { return shape.GetShapeSize() < 0; }
inline void SetUnknownRank(gert::Shape& shape) { shape = {-2}; }
inline void SetUnknownShape(int64_t rank, gert::Shape& shape) {
    for (shape = {}; rank--;) shape.AppendDim(-1);
}
template <class... None> const gert::Shape& EnsureNotScalar(const gert::Shape& shape, None...) {
    static const gert::Shape one{1};
    return shape.IsScalar() ? one : shape;
}
inline ge::graphStatus InferShape4Elewise(gert::InferShapeContext* context) {
    for (size_t i = 0; i < context->GetOutputsNum(); ++i)
        *context->GetOutputShape(i) = *context->GetInputShape(0);
    return ge::GRAPH_SUCCESS;
}

inline bool BroadcastShape(const gert::Shape* first, const gert::Shape* second, gert::Shape* both) {
    gert::Shape a = first->rank < second->rank ? *second : *first;
    gert::Shape b = first->rank < second->rank ? *first : *second;
    for (size_t i = 0, at = a.rank - b.rank; i < b.rank; ++i, ++at)
        if (a[at] == 1) a[at] = b[i];
        else if (b[i] != 1 && b[i] != a[at]) return false;
    return *both = a, true;
}
inline ge::graphStatus InferShape4Broadcast(gert::InferShapeContext* context) {
    auto *a = context->GetInputShape(0), *b = context->GetInputShape(1);
    return BroadcastShape(a, b, context->GetOutputShape(0)) ? ge::GRAPH_SUCCESS : ge::GRAPH_FAILED;
}

inline std::string ToString(ge::DataType type) { return npulab::describe("DT", int(type)); }
inline std::string ToString(ge::Format format) { return npulab::describe("FORMAT", format); }
inline std::string ToString(const gert::Shape& shape) {
    std::string text;
    for (size_t i = 0; i < shape.rank; ++i) text += (i ? ", " : "") + std::to_string(shape[i]);
    return "[" + text + "]";
}

// One of several tilings, which an operator tries in turn until one does not pass.
struct CompileInfoCommon { int32_t socVersion; };
struct TilingBaseClass {
    explicit TilingBaseClass(gert::TilingContext* context) : context_(context) {}
    virtual ~TilingBaseClass() = default;
    virtual bool IsCapable() = 0;
    virtual ge::graphStatus GetShapeAttrsInfo() = 0, GetPlatformInfo() = 0, DoOpTiling() = 0;
    virtual ge::graphStatus DoLibApiTiling() = 0, GetWorkspaceSize() = 0, PostTiling() = 0;
    virtual uint64_t GetTilingKey() const = 0;
    virtual void DumpTilingInfo() {}
    virtual void Reset(gert::TilingContext* context) { context_ = context; }
    ge::graphStatus DoTiling() {
        ge::graphStatus status;
        if ((status = GetShapeAttrsInfo()) || (status = GetPlatformInfo())) return status;
        if (!IsCapable()) return ge::GRAPH_PARAM_INVALID;
        if ((status = DoOpTiling()) || (status = DoLibApiTiling())) return status;
        if ((status = GetWorkspaceSize()) || (status = PostTiling())) return status;
        return context_->SetTilingKey(GetTilingKey());
    }
    gert::TilingContext* context_;
    uint64_t workspaceSize_ = 0, tilingKey_ = 0;
    struct { uint64_t ubSize, blockDim, numBlocks, aicNum, l1Size; } aicoreParams_{};
};
}  // namespace Ops::Base
