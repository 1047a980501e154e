// The helpers that the vendor's operator libraries share. These need the C++ library.
#pragma once
#include <string>

#include "operator.h"

namespace ge {
using std::string;
struct TypeUtils {
    static bool GetDataTypeLength(DataType type, uint32_t& bytes) {
        return int(bytes = GetSizeByDataType(type)) > 0;
    }
    static string DataTypeToSerialString(DataType type) { return npulab::describe("DT", +type); }
    static string FormatToSerialString(Format kind) { return npulab::describe("FORMAT", kind); }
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

inline std::string ToString(ge::DataType type) { return npulab::describe("DT", int(type)); }
inline std::string ToString(ge::Format format) { return npulab::describe("FORMAT", format); }
inline std::string ToString(const gert::Shape& shape) {
    std::string text;
    for (size_t i = 0; i < shape.rank; ++i) text += (i ? ", " : "") + std::to_string(shape[i]);
    return "[" + text + "]";
}
}  // namespace Ops::Base
