// What a program's host side calls: the runtime (acl), the platform and the tiling classes.
#pragma once
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "matmul.h"

using aclError = int;
using aclrtStream = void*;
using aclrtContext = void*;
using aclFloat16 = uint16_t;
constexpr aclError ACL_SUCCESS = 0, ACL_ERROR_NONE = 0;
enum aclrtMemMallocPolicy { ACL_MEM_MALLOC_HUGE_FIRST, ACL_MEM_MALLOC_HUGE_ONLY, ACL_MEM_MALLOC_NORMAL_ONLY };
enum aclrtMemcpyKind { ACL_MEMCPY_HOST_TO_HOST, ACL_MEMCPY_HOST_TO_DEVICE, ACL_MEMCPY_DEVICE_TO_HOST, ACL_MEMCPY_DEVICE_TO_DEVICE, ACL_MEMCPY_DEFAULT };

// There is one device, so these have nothing to do.
inline aclError aclInit(const char* configPath) { return ACL_SUCCESS; }
inline aclError aclFinalize() { return ACL_SUCCESS; }
inline aclError aclrtSetDevice(int32_t deviceId) { return ACL_SUCCESS; }
inline aclError aclrtCreateContext(aclrtContext* context, int32_t deviceId) { return *context = context, ACL_SUCCESS; }
inline aclError aclrtDestroyContext(aclrtContext context) { return ACL_SUCCESS; }
inline const char* aclGetRecentErrMsg() { return ""; }

// host/acl.py keeps the memory and the streams.
#define NPULAB_ACL(...) return npulab::ask<aclError>(__func__, ##__VA_ARGS__)
inline aclError aclrtCreateStream(aclrtStream* stream) { return !(*stream = npulab::ask<void*>(__func__)); }
inline aclError aclrtDestroyStream(aclrtStream stream) { NPULAB_ACL(stream); }
inline aclError aclrtSynchronizeStream(aclrtStream stream) { NPULAB_ACL(stream); }
inline aclError aclrtSynchronizeDevice() { NPULAB_ACL(); }
inline aclError aclrtResetDevice(int32_t deviceId) { return aclrtSynchronizeDevice(); }
inline aclError aclrtMallocHost(void** at, size_t size) {
    uint64_t* words = (uint64_t*)calloc(size / 8 + 1, 8);
    for (size_t i = 0; words && i <= size / 8; ++i) words[i] = npulab::UNWRITTEN;
    NPULAB_ACL(*at = words, size);
}
inline aclError aclrtFreeHost(void* at) { return free(npulab::ask<void*>(__func__, at)), ACL_SUCCESS; }
inline aclError aclrtMalloc(void** at, size_t size, aclrtMemMallocPolicy policy) { return !(*at = npulab::ask<void*>(__func__, size)); }
inline aclError aclrtFree(void* at) { NPULAB_ACL(at); }
inline aclError aclrtMemset(void* at, size_t room, int32_t value, size_t size) { NPULAB_ACL(at, room, value, size); }
inline aclError aclrtMemcpy(void* to, size_t room, const void* from, size_t size, aclrtMemcpyKind kind) { NPULAB_ACL(to, room, from, size); }
inline aclError aclrtMemcpyAsync(void* to, size_t room, const void* from, size_t size, aclrtMemcpyKind kind, aclrtStream stream) {
    NPULAB_ACL(to, room, from, size, int(kind), stream);
}
inline float aclFloat16ToFloat(aclFloat16 bits) { return __builtin_bit_cast(half, bits); }
inline aclFloat16 aclFloatToFloat16(float value) { return __builtin_bit_cast(aclFloat16, half(value)); }

using errno_t = int;
#define EOK 0
inline int memset_s(void* to, size_t room, int value, size_t size) {
    if (!to || size > room) return 34;
    return npulab::npulab_touch(to, size, true), memset(to, value, size), EOK;
}
inline int memcpy_s(void* to, size_t room, const void* from, size_t size) {
    return size > room ? 34 : (npulab::npulab_touch(to, size, true), npulab::npulab_touch(from, size, false), memcpy(to, from, size), 0);
}

namespace npulab {
// Stands where the vendor has a std::vector, so that a program need not wait for the C++ library.
template <class T> struct List {
    T* first = nullptr;
    size_t count = 0;
    List() {}
    List(const T* items, size_t count) : first((T*)memcpy(malloc(count * sizeof(T)), items, count * sizeof(T))), count(count) {}
    List(std::initializer_list<T> items) : List(items.begin(), items.size()) {}
    template <class Vector, If<__is_same(typename Vector::value_type, T)> = 0> List(const Vector& items) : List(items.data(), items.size()) {}
    template <class Vector, class = typename Vector::allocator_type> operator Vector() const { return Vector(begin(), end()); }
    size_t size() const { return count; }
    T* begin() const { return first; }
    T* end() const { return first + count; }
    T& operator[](size_t index) const { return ascendc_assert(index < count), first[index]; }
    void send() const { put(items(first, count)); }
};

// A text that host/server.py looks up, or "".
template <class Key> const char* describe(const char* table, Key key) {
    char* text = (char*)calloc(64, 1);
    return ask<int>("describe", uint64_t(text), table, key), text;
}
}  // namespace npulab

namespace ge {
struct Shape {
    npulab::List<int64_t> dims;
    Shape() {}
    Shape(std::initializer_list<int64_t> dims) : dims(dims) {}
    explicit Shape(const npulab::List<int64_t>& dims) : dims(dims) {}
    size_t GetDimNum() const { return dims.size(); }
    int64_t GetDim(size_t axis) const { return dims[axis]; }
    npulab::List<int64_t> GetDims() const { return dims; }
    int64_t GetShapeSize() const {
        int64_t size = 1;
        for (int64_t dim : dims) size *= dim;
        return size;
    }
    void send() const { dims.send(); }
};
}  // namespace ge

namespace fe {
enum class LocalMemType { L0_A, L0_B, L0_C, L1, L2, UB, HBM, FB, BT };
struct PlatFormInfos {
    uint32_t GetCoreNum() const { return npulab::ask<uint32_t>("cores_of", "vector"); }
    void GetLocalMemSize(LocalMemType memory, uint64_t& size) const {
        size = npulab::ask<uint64_t>("bytes_of", memory);
    }
    template <class A, class B, class T> bool GetPlatformRes(A, B key, T& value) const {
        return value = npulab::describe("platform", T(key).c_str()), !value.empty();
    }
    template <class... T> bool GetPlatformResWithLock(T&&... all) { return GetPlatformRes(all...); }
};
}  // namespace fe
enum class NpuArch : uint32_t {
    DAV_1001 = 1001, DAV_2002 = 2002, DAV_2201 = 2201, DAV_3002 = 3002, DAV_3003 = 3003,
    DAV_3113 = 3113, DAV_3510 = 3510, DAV_5102 = 5102, DAV_RESV = 0xFFFF
};

namespace platform_ascendc {
using CoreMemType = fe::LocalMemType;
enum class SocVersion {
    ASCEND910, ASCEND910B, ASCEND310P, ASCEND310B, ASCEND950, ASCEND910_95 = ASCEND950,
    ASCEND910_55, ASCEND910_93 = 12, KIRINX90 = 20, KIRIN9030, RESERVED_VERSION = 99999
};
struct PlatformAscendC : private fe::PlatFormInfos {
    explicit PlatformAscendC(const void* = nullptr) {}
    using fe::PlatFormInfos::GetCoreNum;
    uint32_t GetCoreNumAic() const { return npulab::ask<uint32_t>("cores_of", "cube"); }
    uint32_t GetCoreNumAiv() const { return GetCoreNum(); }
    uint32_t GetCoreNumVector() const { return 0; }  // of a kind that only the 310P has
    uint32_t GetLibApiWorkSpaceSize() const { return AscendC::RESERVED_WORKSPACE; }
    SocVersion GetSocVersion() const { return SocVersion::ASCEND910B; }
    NpuArch GetCurNpuArch() const { return NpuArch::DAV_2201; }
    void GetCoreMemSize(CoreMemType memory, uint64_t& size) const {
        GetLocalMemSize(memory, size);
        if (memory == CoreMemType::UB || memory == CoreMemType::L1) size -= 256;  // kept for Matmul
    }
    uint32_t CalcTschNumBlocks(uint32_t slices, uint32_t cubes, uint32_t vectors) const {
        if (!cubes || vectors < cubes) return slices;
        uint32_t blocks = AscendC::DivCeil(slices, vectors / cubes);
        return vectors / cubes == 2 && blocks > cubes ? 0 : blocks;
    }
    template <class... T> auto CalcTschBlockDim(T... all) const { return CalcTschNumBlocks(all...); }
    void send() const { npulab::put(nullptr); }
};
struct PlatformAscendCManager {
    static PlatformAscendC* GetInstance(const char* = nullptr) {
        static PlatformAscendC platform;
        return &platform;
    }
};
}  // namespace platform_ascendc

namespace AscendC {
using ge::Shape, platform_ascendc::PlatformAscendC;
using TensorShape = Shape;
using TensorDataType = DataType;
NPULAB_DECLARE(helpers)
}  // namespace AscendC

#include "matmul_tiling.h"
