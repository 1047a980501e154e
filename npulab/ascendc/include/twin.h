// The `main` of the vendor's CPU twin, whose host reads and writes GM as its own memory.
#pragma once
#include "host.h"

enum class KernelMode { MIX_MODE, AIC_MODE, AIV_MODE, MIX_AIC_1_1 };
namespace AscendC {
inline void SetKernelMode(KernelMode) {}  // a kernel gets the cores that it would on the chip
inline void* GmAlloc(size_t size) {
    void* at;
    return aclrtMallocHost(&at, size), npulab::ask<int>("share", at, size), at;
}
inline void GmFree(void* at) { npulab::ask<int>("unshare", at), aclrtFreeHost(at); }
}  // namespace AscendC
#define ICPU_SET_TILING_KEY(key) npulab::tell("tiling_key", key)
#define ICPU_RUN_KF(kernel, blocks, ...) \
    npulab::launch([&](auto... all) { kernel(all...); }, blocks)(__VA_ARGS__)
