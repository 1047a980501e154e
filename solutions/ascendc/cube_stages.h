// Lesson 08's four stages in Ascend C, for fp16 operands. A piece of the product is m × n × k.
#pragma once
#include "kernel_operator.h"
using namespace AscendC;

__aicore__ inline int AtMost(int value, int limit) { return value < limit ? value : limit; }

// The size, rounded up to whole fractals.
__aicore__ inline int Padded(int size) { return (size + 15) / 16 * 16; }

// Loads part of a matrix, whose rows lie `pitch` apart in GM, and turns ND into Nz.
__aicore__ inline void ToL1(const LocalTensor<half>& tile, __gm__ half* source,
                            int rows, int columns, int pitch) {
    GlobalTensor<half> sourceGm;
    sourceGm.SetGlobalBuffer(source);
    Nd2NzParams shape;
    shape.ndNum = 1;
    shape.nValue = rows;
    shape.dValue = columns;
    shape.srcNdMatrixStride = 0;
    shape.srcDValue = pitch;
    shape.dstNzC0Stride = Padded(rows);
    shape.dstNzNStride = 1;
    shape.dstNzMatrixStride = 0;
    DataCopy(tile, sourceGm, shape);
}

// Moves a whole tile out of L1. It arrives as Zz in L0A, and as Zn in L0B.
__aicore__ inline void ToL0(const LocalTensor<half>& target, const LocalTensor<half>& tile,
                            int rows, int columns) {
    LoadData3DParamsV2<half> whole;
    whole.l1H = 1;
    whole.l1W = Padded(rows);
    whole.channelSize = Padded(columns);
    whole.mExtension = Padded(rows);
    whole.kExtension = Padded(columns);
    LoadData(target, tile, whole);
}

struct CubeStages {
    TQue<TPosition::A1, 1> a1;
    TQue<TPosition::B1, 1> b1;
    TQue<TPosition::A2, 1> a2;
    TQue<TPosition::B2, 1> b2;
    TQue<TPosition::CO1, 1> co1;

    __aicore__ inline void Init(TPipe& pipe, int baseM, int baseN, int baseK) {
        pipe.InitBuffer(a1, 1, baseM * baseK * sizeof(half));
        pipe.InitBuffer(b1, 1, baseK * baseN * sizeof(half));
        pipe.InitBuffer(a2, 1, baseM * baseK * sizeof(half));
        pipe.InitBuffer(b2, 1, baseK * baseN * sizeof(half));
        pipe.InitBuffer(co1, 1, baseM * baseN * sizeof(float));
    }

    // CopyIn: a tile of A and a tile of B, from GM to L1.
    __aicore__ inline void LoadPair(__gm__ half* a, __gm__ half* b, int m, int n, int k,
                                    int aPitch, int bPitch) {
        LocalTensor<half> aTile = a1.AllocTensor<half>();
        LocalTensor<half> bTile = b1.AllocTensor<half>();
        ToL1(aTile, a, m, k, aPitch);
        ToL1(bTile, b, k, n, bPitch);
        a1.EnQue(aTile);
        b1.EnQue(bTile);
    }

    // Split: the same two tiles, from L1 to L0A and L0B.
    __aicore__ inline void Split(int m, int n, int k) {
        LocalTensor<half> aTile = a1.DeQue<half>();
        LocalTensor<half> bTile = b1.DeQue<half>();
        LocalTensor<half> left = a2.AllocTensor<half>();
        LocalTensor<half> right = b2.AllocTensor<half>();
        ToL0(left, aTile, m, k);
        ToL0(right, bTile, k, n);
        a2.EnQue(left);
        b2.EnQue(right);
        a1.FreeTensor(aTile);
        b1.FreeTensor(bTile);
    }

    // Cube: their product overwrites `total` if it is the first, and else adds to it.
    __aicore__ inline void Cube(const LocalTensor<float>& total, int m, int n, int k, bool first) {
        LocalTensor<half> left = a2.DeQue<half>();
        LocalTensor<half> right = b2.DeQue<half>();
        MmadParams step;
        step.m = m == 1 ? 2 : m;  // Mmad would read a single row as a plain vector, and not as Zz
        step.n = n;
        step.k = k;
        step.unitFlag = 0;
        step.cmatrixSource = false;
        step.cmatrixInitVal = first;
        Mmad(total, left, right, step);
        if (m / 16 * (n / 16) < 10) {  // so small that the next Mmad could overtake it
            PipeBarrier<PIPE_M>();
        }
        a2.FreeTensor(left);
        b2.FreeTensor(right);
    }

    // CopyOut: a finished block, from L0C to a matrix whose rows lie `pitch` apart.
    __aicore__ inline void StoreBlock(const LocalTensor<float>& total, __gm__ float* c,
                                      int m, int n, int pitch) {
        GlobalTensor<float> cGm;
        cGm.SetGlobalBuffer(c);
        co1.EnQue(total);
        LocalTensor<float> done = co1.DeQue<float>();
        FixpipeParamsV220 block;
        block.nSize = n;
        block.mSize = m;
        block.srcStride = Padded(m);
        block.dstStride = pitch;
        Fixpipe(cGm, done, block);
        co1.FreeTensor(done);
    }
};
