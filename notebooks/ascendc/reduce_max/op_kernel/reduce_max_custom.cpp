// The kernel of lesson 04's ReduceMax: the maximum of rows or of columns, by the tiling key.
#include "kernel_operator.h"
#include "max_tiling.h"
using namespace AscendC;

template <typename T>
class KernelMax {
public:
    __aicore__ inline void Init(TPipe& pipe, GM_ADDR x, GM_ADDR z) {
        xGm.SetGlobalBuffer((__gm__ T*)x);
        zGm.SetGlobalBuffer((__gm__ T*)z);
        pipe.InitBuffer(xQueue, 2, TILE_BYTES);
        pipe.InitBuffer(zQueue, 2, 4096);
    }
    __aicore__ inline void OfRows(const MaxTiling& t) {
        for (uint32_t row = GetBlockIdx(); row < t.outer; row += GetBlockNum()) {
            CopyIn(row * t.length, 1, t.length, 0);
            LocalTensor<T> xTile = xQueue.DeQue<T>(), zTile = zQueue.AllocTensor<T>();
            ReduceMax(zTile, xTile, zTile[16], t.length);
            zQueue.EnQue(zTile);
            xQueue.FreeTensor(xTile);
            CopyOut(row, 1);
        }
    }
    __aicore__ inline void OfColumns(const MaxTiling& t) {
        uint32_t strips = (t.inner + t.strip - 1) / t.strip;
        for (uint32_t job = GetBlockIdx(); job < t.outer * strips; job += GetBlockNum()) {
            uint32_t matrix = job / strips, left = job % strips * t.strip;
            uint32_t width = t.inner - left < t.strip ? t.inner - left : t.strip;
            CopyIn(matrix * t.length * t.inner + left, t.length, width, t.inner - width);
            LocalTensor<T> xTile = xQueue.DeQue<T>(), zTile = zQueue.AllocTensor<T>();
            uint32_t pitch = (width * sizeof(T) + 31) / 32 * 32 / sizeof(T);
            Max(zTile, xTile, xTile, width);  // start from row 0
            for (uint32_t row = 1; row < t.length; row++) {
                Max(zTile, zTile, xTile[row * pitch], width);
            }
            zQueue.EnQue(zTile);
            xQueue.FreeTensor(xTile);
            CopyOut(matrix * t.inner + left, width);
        }
    }

private:
    __aicore__ inline void CopyIn(uint32_t at, uint32_t rows, uint32_t width, uint32_t gap) {
        DataCopyExtParams bursts;
        bursts.blockCount = rows;
        bursts.blockLen = width * sizeof(T);
        bursts.srcStride = gap * sizeof(T);
        LocalTensor<T> values = xQueue.AllocTensor<T>();
        DataCopyPad(values, xGm[at], bursts, DataCopyPadExtParams<T>());
        xQueue.EnQue(values);
    }
    __aicore__ inline void CopyOut(uint32_t at, uint32_t count) {
        DataCopyExtParams exact;
        exact.blockCount = 1;
        exact.blockLen = count * sizeof(T);
        LocalTensor<T> values = zQueue.DeQue<T>();
        DataCopyPad(zGm[at], values, exact);
        zQueue.FreeTensor(values);
    }

    TQue<TPosition::VECIN, 1> xQueue;
    TQue<TPosition::VECOUT, 1> zQueue;
    GlobalTensor<T> xGm, zGm;
};

extern "C" __global__ __aicore__ void reduce_max_custom(GM_ADDR x, GM_ADDR z, GM_ADDR workspace,
                                                        GM_ADDR tiling) {
    TPipe pipe;
    REGISTER_TILING_DEFAULT(MaxTiling);
    GET_TILING_DATA(t, tiling);
    KernelMax<DTYPE_X> op;
    op.Init(pipe, x, z);
    if (TILING_KEY_IS(1)) {
        op.OfRows(t);
    } else if (TILING_KEY_IS(2)) {
        op.OfColumns(t);
    }
}
