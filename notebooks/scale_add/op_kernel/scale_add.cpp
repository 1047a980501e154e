// The kernel of ScaleAdd: z = x + alpha * y.
#include "kernel_operator.h"
using namespace AscendC;

template <typename T, bool scales>
class KernelScaleAdd {
public:
    __aicore__ inline void Init(TPipe& pipe, GM_ADDR x, GM_ADDR y, GM_ADDR z, const ScaleAddTiling& tiling) {
        uint32_t core = GetBlockIdx(), perBlock = 32 / sizeof(T);
        uint32_t bigBefore = core < tiling.bigCores ? core : tiling.bigCores;
        uint32_t start = core * tiling.smallShare + bigBefore * perBlock;
        share = tiling.smallShare + (core < tiling.bigCores ? perBlock : 0);
        if (start + share > tiling.total) share = tiling.total - start;  // the last core
        tile = tiling.tile;
        alpha = tiling.alpha;
        xGm.SetGlobalBuffer((__gm__ T*)x + start, share);
        yGm.SetGlobalBuffer((__gm__ T*)y + start, share);
        zGm.SetGlobalBuffer((__gm__ T*)z + start, share);
        pipe.InitBuffer(xQueue, 2, tile * sizeof(T));
        pipe.InitBuffer(yQueue, 2, tile * sizeof(T));
        pipe.InitBuffer(zQueue, 2, tile * sizeof(T));
    }
    __aicore__ inline void Process() {
        for (uint32_t at = 0; at < share; at += tile) {
            uint32_t count = share - at < tile ? share - at : tile;
            DataCopyExtParams exactly;
            exactly.blockCount = 1;
            exactly.blockLen = count * sizeof(T);
            CopyIn(xQueue, xGm[at], exactly);
            CopyIn(yQueue, yGm[at], exactly);
            Compute(count);
            CopyOut(zGm[at], exactly);
        }
    }

private:
    __aicore__ inline void CopyIn(TQue<TPosition::VECIN, 1>& queue, GlobalTensor<T> source,
                                  DataCopyExtParams exactly) {
        LocalTensor<T> values = queue.AllocTensor<T>();
        DataCopyPad(values, source, exactly, DataCopyPadExtParams<T>());
        queue.EnQue(values);
    }
    __aicore__ inline void Compute(uint32_t count) {
        LocalTensor<T> xTile = xQueue.DeQue<T>();
        LocalTensor<T> yTile = yQueue.DeQue<T>();
        LocalTensor<T> zTile = zQueue.AllocTensor<T>();
        if constexpr (scales) Muls(yTile, yTile, T(alpha), count);  // decided by the compiler
        Add(zTile, xTile, yTile, count);
        zQueue.EnQue(zTile);
        xQueue.FreeTensor(xTile);
        yQueue.FreeTensor(yTile);
    }
    __aicore__ inline void CopyOut(GlobalTensor<T> target, DataCopyExtParams exactly) {
        LocalTensor<T> values = zQueue.DeQue<T>();
        DataCopyPad(target, values, exactly);
        zQueue.FreeTensor(values);
    }

    TQue<TPosition::VECIN, 1> xQueue, yQueue;
    TQue<TPosition::VECOUT, 1> zQueue;
    GlobalTensor<T> xGm, yGm, zGm;
    uint32_t share, tile;
    float alpha;
};

extern "C" __global__ __aicore__ void scale_add(GM_ADDR x, GM_ADDR y, GM_ADDR z,
                                                GM_ADDR workspace, GM_ADDR tiling) {
    TPipe pipe;
    GET_TILING_DATA(tilingData, tiling);
    if (TILING_KEY_IS(1)) {
        KernelScaleAdd<DTYPE_X, false> op;
        op.Init(pipe, x, y, z, tilingData);
        op.Process();
    } else if (TILING_KEY_IS(2)) {
        KernelScaleAdd<DTYPE_X, true> op;
        op.Init(pipe, x, y, z, tilingData);
        op.Process();
    }
}
