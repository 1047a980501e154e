// What a program's host side calls: the runtime (acl), the platform and the tiling classes.
#pragma once
#include <algorithm>
#include <cmath>
#include <iostream>
#include <memory>
#include <string>
#include <vector>

using aclError = int;
using aclrtStream = void*;
using aclrtContext = void*;
using aclFloat16 = uint16_t;
constexpr aclError ACL_SUCCESS = 0, ACL_ERROR_NONE = 0;
enum aclrtMemMallocPolicy { ACL_MEM_MALLOC_HUGE_FIRST, ACL_MEM_MALLOC_HUGE_ONLY, ACL_MEM_MALLOC_NORMAL_ONLY };
enum aclrtMemcpyKind { ACL_MEMCPY_HOST_TO_HOST, ACL_MEMCPY_HOST_TO_DEVICE, ACL_MEMCPY_DEVICE_TO_HOST, ACL_MEMCPY_DEVICE_TO_DEVICE };

// There is one device, and a launch has ended when it returns, so these have nothing to do.
inline aclError aclInit(const char*) { return ACL_SUCCESS; }
inline aclError aclFinalize() { return ACL_SUCCESS; }
inline aclError aclrtSetDevice(int32_t) { return ACL_SUCCESS; }
inline aclError aclrtResetDevice(int32_t) { return ACL_SUCCESS; }
inline aclError aclrtCreateContext(aclrtContext* context, int32_t) { return *context = context, ACL_SUCCESS; }
inline aclError aclrtDestroyContext(aclrtContext) { return ACL_SUCCESS; }
inline aclError aclrtCreateStream(aclrtStream* stream) { return *stream = stream, ACL_SUCCESS; }
inline aclError aclrtDestroyStream(aclrtStream) { return ACL_SUCCESS; }
inline aclError aclrtSynchronizeStream(aclrtStream) { return ACL_SUCCESS; }
inline aclError aclrtSynchronizeDevice() { return ACL_SUCCESS; }
inline const char* aclGetRecentErrMsg() { return ""; }

inline aclError aclrtMallocHost(void** at, size_t size) { return !(*at = calloc(size, 1)); }
inline aclError aclrtFreeHost(void* at) { return free(at), ACL_SUCCESS; }
inline aclError aclrtMalloc(void** at, size_t size, aclrtMemMallocPolicy) { return !(*at = npulab::ask<void*>("aclrtMalloc", {}, {size})); }
inline aclError aclrtFree(void* at) { return npulab::ask<aclError>("aclrtFree", {}, {(uint64_t)at}); }
inline aclError aclrtMemset(void* at, size_t room, int32_t value, size_t size) {
    return npulab::ask<aclError>("aclrtMemset", {}, {(uint64_t)at, room, value, size});
}
inline aclError aclrtMemcpy(void* to, size_t room, const void* from, size_t size, aclrtMemcpyKind) {
    return npulab::ask<aclError>("aclrtMemcpy", {}, {(uint64_t)to, room, (uint64_t)from, size});
}
inline aclError aclrtMemcpyAsync(void* to, size_t room, const void* from, size_t size, aclrtMemcpyKind kind, aclrtStream) {
    return aclrtMemcpy(to, room, from, size, kind);
}
inline float aclFloat16ToFloat(aclFloat16 bits) { return __builtin_bit_cast(half, bits); }
inline aclFloat16 aclFloatToFloat16(float value) { return half(value).bits; }

inline int memcpy_s(void* to, size_t room, const void* from, size_t size) { return size > room ? 34 : (memcpy(to, from, size), 0); }

namespace ge {
struct Shape {
    std::vector<int64_t> dims;
    Shape() {}
    explicit Shape(const std::vector<int64_t>& dims) : dims(dims) {}
    size_t GetDimNum() const { return dims.size(); }
    int64_t GetDim(size_t axis) const { return dims.at(axis); }
    std::vector<int64_t> GetDims() const { return dims; }
    int64_t GetShapeSize() const {
        int64_t size = 1;
        for (int64_t dim : dims) size *= dim;
        return size;
    }
    void send() const { npulab::Arg::send_each(dims.data(), dims.size()); }
};
}  // namespace ge
namespace AscendC { using ge::Shape; }

namespace platform_ascendc {
enum class CoreMemType { L0_A, L0_B, L0_C, L1, L2, UB, HBM, FB, BT };
enum class SocVersion { ASCEND910, ASCEND910B, ASCEND310P, ASCEND310B, ASCEND910_93 = 12 };
struct PlatformAscendC {
    explicit PlatformAscendC(const void* = nullptr) {}
    uint32_t GetCoreNumAic() const { return npulab::ask<uint32_t>("cores_of", {}, {"cube"}); }
    uint32_t GetCoreNumAiv() const { return npulab::ask<uint32_t>("cores_of", {}, {"vector"}); }
    uint32_t GetCoreNum() const { return GetCoreNumAiv(); }
    uint32_t GetLibApiWorkSpaceSize() const { return AscendC::RESERVED_WORKSPACE; }
    SocVersion GetSocVersion() const { return SocVersion::ASCEND910B; }
    void GetCoreMemSize(CoreMemType memory, uint64_t& size) const {
        const char* names[] = {"L0A", "L0B", "L0C", "L1", "L2", "UB", "HBM", "FB", "BT"};
        size = npulab::ask<uint64_t>("bytes_of", {}, {names[int(memory)]});
    }
    uint32_t CalcTschBlockDim(uint32_t slices, uint32_t cubes, uint32_t vectors) const {
        return cubes && vectors >= cubes ? AscendC::DivCeil(slices, vectors / cubes) : slices;
    }
    void send() const { npulab::put("list", {}); }
};
struct PlatformAscendCManager {
    static PlatformAscendC* GetInstance(const char* = nullptr) {
        static PlatformAscendC platform;
        return &platform;
    }
};
}  // namespace platform_ascendc

namespace matmul_tiling {
using AscendC::CubeFormat, AscendC::DataType, AscendC::MatrixTraverse, AscendC::ScheduleType, AscendC::TPosition;
struct MatmulConfigParams {  // chooses among the vendor's templates, which are one here
    int32_t mmConfigType = 1;
    bool enableL1CacheUB = false;
    ScheduleType scheduleType = ScheduleType::INNER_PRODUCT;
    MatrixTraverse traverse = MatrixTraverse::NOSET;
    bool enVecND2NZ = false;
    template <class... T> MatmulConfigParams(T...) {}
    void send() const { npulab::put("list", {}); }
};
struct MatmulApiTilingBase : npulab::Object {
    int64_t GetTiling(TCubeTiling& tiling) { return npulab::ask<int64_t>("get_tiling", {}, {*this, npulab::Ref(tiling)}); }
    NPULAB_METHODS_MultiCoreMatmulTiling
};
struct MatmulApiTiling : MatmulApiTilingBase {
    explicit MatmulApiTiling(const platform_ascendc::PlatformAscendC& = platform_ascendc::PlatformAscendC()) { id = npulab::make("MatmulApiTiling", {}); }
};
struct MultiCoreMatmulTiling : MatmulApiTilingBase {
    explicit MultiCoreMatmulTiling(const platform_ascendc::PlatformAscendC& = platform_ascendc::PlatformAscendC()) { id = npulab::make("MultiCoreMatmulTiling", {}); }
};
using BatchMatmulTiling = MatmulApiTiling;
}  // namespace matmul_tiling
