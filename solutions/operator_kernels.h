// The kernels that exercises 15 are given, and their tiling data as plain structs.
#pragma once
#include "kernel_operator.h"

// The first bigCores cores take smallShare elements and one 32 B block, and the others smallShare.
struct SplitTiling {
    uint32_t total, smallShare, bigCores, tile;
};

// z = instruction(x). It has two queues, each with two buffers of `tile` elements.
template <typename T, bool root>
__aicore__ inline void Elementwise(GM_ADDR x, GM_ADDR z, const SplitTiling& tiling) {
    using namespace AscendC;
    uint32_t core = GetBlockIdx(), perBlock = 32 / sizeof(T);
    uint32_t start = core * tiling.smallShare + (core < tiling.bigCores ? core : tiling.bigCores) * perBlock;
    uint32_t end = start + tiling.smallShare + (core < tiling.bigCores ? perBlock : 0);
    if (end > tiling.total) end = tiling.total;
    GlobalTensor<T> xGm, zGm;
    xGm.SetGlobalBuffer((__gm__ T*)x, tiling.total);
    zGm.SetGlobalBuffer((__gm__ T*)z, tiling.total);
    TPipe pipe;
    TQue<TPosition::VECIN, 1> xQueue;
    TQue<TPosition::VECOUT, 1> zQueue;
    pipe.InitBuffer(xQueue, 2, tiling.tile * sizeof(T));
    pipe.InitBuffer(zQueue, 2, tiling.tile * sizeof(T));

    for (uint32_t at = start; at < end; at += tiling.tile) {
        uint32_t count = end - at < tiling.tile ? end - at : tiling.tile;
        DataCopyExtParams exactly;
        exactly.blockCount = 1;
        exactly.blockLen = count * sizeof(T);
        LocalTensor<T> xTile = xQueue.AllocTensor<T>();
        DataCopyPad(xTile, xGm[at], exactly, DataCopyPadExtParams<T>());
        xQueue.EnQue(xTile);

        xTile = xQueue.DeQue<T>();
        LocalTensor<T> zTile = zQueue.AllocTensor<T>();
        if constexpr (root) Sqrt(zTile, xTile, count);
        else Abs(zTile, xTile, count);
        xQueue.FreeTensor(xTile);
        zQueue.EnQue(zTile);

        zTile = zQueue.DeQue<T>();
        DataCopyPad(zGm[at], zTile, exactly);
        zQueue.FreeTensor(zTile);
    }
}

struct HalvesTiling {
    uint32_t rows, width;  // of z
};

// Each fp32 row of z is the first half of an fp16 row of x, times its second half.
__aicore__ inline void MultiplyHalves(GM_ADDR x, GM_ADDR z, const HalvesTiling& tiling) {
    using namespace AscendC;
    InitSocState();
    uint32_t width = tiling.width;
    GlobalTensor<half> xGm;
    GlobalTensor<float> zGm;
    xGm.SetGlobalBuffer((__gm__ half*)x);
    zGm.SetGlobalBuffer((__gm__ float*)z);
    LocalMemAllocator<Hardware::UB> ub;
    LocalTensor<half> narrow = ub.Alloc<half>(2 * width);
    LocalTensor<float> wide = ub.Alloc<float>(2 * width);

    for (uint32_t row = GetBlockIdx(); row < tiling.rows; row += GetBlockNum()) {
        DataCopy(narrow, xGm[row * 2 * width], 2 * width);
        PipeBarrier<PIPE_ALL>();
        Cast(wide, narrow, RoundMode::CAST_NONE, 2 * width);
        PipeBarrier<PIPE_V>();
        Mul(wide, wide, wide[width], width);
        PipeBarrier<PIPE_ALL>();
        DataCopy(zGm[row * width], wide, width);
        PipeBarrier<PIPE_ALL>();
    }
}

struct ProductTiling {
    uint32_t total;
};

// z = x * y in fp32. If `single`, y has one element. The cores take tiles in turn.
template <bool single>
__aicore__ inline void Multiply(GM_ADDR x, GM_ADDR y, GM_ADDR z, const ProductTiling& tiling) {
    using namespace AscendC;
    InitSocState();
    constexpr uint32_t TILE = 4096;
    GlobalTensor<float> xGm, yGm, zGm;
    xGm.SetGlobalBuffer((__gm__ float*)x);
    yGm.SetGlobalBuffer((__gm__ float*)y);
    zGm.SetGlobalBuffer((__gm__ float*)z);
    LocalMemAllocator<Hardware::UB> ub;
    LocalTensor<float> xTile = ub.Alloc<float>(TILE), yTile = ub.Alloc<float>(TILE);

    for (uint32_t at = GetBlockIdx() * TILE; at < tiling.total; at += GetBlockNum() * TILE) {
        uint32_t count = tiling.total - at < TILE ? tiling.total - at : TILE;
        DataCopyExtParams exactly;
        exactly.blockCount = 1;
        exactly.blockLen = count * sizeof(float);
        DataCopyPad(xTile, xGm[at], exactly, DataCopyPadExtParams<float>());
        if constexpr (!single) DataCopyPad(yTile, yGm[at], exactly, DataCopyPadExtParams<float>());
        PipeBarrier<PIPE_ALL>();
        if constexpr (single) Muls(xTile, xTile, yGm.GetValue(0), count);
        else Mul(xTile, xTile, yTile, count);
        PipeBarrier<PIPE_ALL>();
        DataCopyPad(zGm[at], xTile, exactly);
        PipeBarrier<PIPE_ALL>();
    }
}
