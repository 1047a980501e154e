// Tensors, queues and allocators: typed handles on the simulator's own.
#pragma once
#include "language.h"

namespace AscendC {
using QuePosition = TPosition;
enum class Hardware { GM, UB, L1, L0A, L0B, L0C, BIAS };

struct ShapeInfo {
    uint8_t shapeDim = 0, originalShapeDim = 0;
    uint32_t shape[K_MAX_DIM] = {}, originalShape[K_MAX_DIM] = {};
    DataFormat dataFormat = DataFormat::ND;
    ShapeInfo() {}
    ShapeInfo(uint8_t dims, const uint32_t* padded, uint8_t originalDims, const uint32_t* original, DataFormat format)
        : shapeDim(dims), originalShapeDim(originalDims), dataFormat(format) {
        ascendc_assert(dims <= K_MAX_DIM && originalDims <= K_MAX_DIM);
        __builtin_memcpy(shape, padded, dims * sizeof *shape);
        __builtin_memcpy(originalShape, original, originalDims * sizeof *shape);
    }
    ShapeInfo(uint8_t dims, const uint32_t* padded, DataFormat format = DataFormat::ND) : ShapeInfo(dims, padded, dims, padded, format) {}
    void send() const {
        npulab::group("ShapeInfo", npulab::items(shape, shapeDim), npulab::items(originalShape, originalShapeDim), dataFormat);
    }
};

template <class T> class GlobalTensor {
    ShapeInfo info;
    __gm__ T* start = nullptr;
    uint64_t size = 0;
    int bypass = 0;  // the CacheRwMode bits of the accesses that go round L2

public:
    using PrimType = T;
    template <class... Call> static GlobalTensor made_by(const Call&... call) {
        GlobalTensor tensor;
        return tensor.start = npulab::ask<__gm__ T*>(call...), tensor;
    }
    void SetGlobalBuffer(__gm__ T* buffer, uint64_t bufferSize = 0) { start = buffer, size = bufferSize; }
    GlobalTensor operator[](uint64_t offset) const {
        GlobalTensor view = *this;
        return view.start += offset / npulab::PACKED<T>, view.size -= size ? offset : 0, view;
    }
    __gm__ T& operator()(uint64_t offset) const { return start[offset]; }
    __gm__ T* GetPhyAddr(uint64_t offset = 0) const { return start + offset / npulab::PACKED<T>; }
    uint64_t GetSize() const { return size; }
    void SetShapeInfo(const ShapeInfo& shape) { info = shape; }
    ShapeInfo GetShapeInfo() const { return info; }
    template <class U> GlobalTensor<U> ReinterpretCast() const {
        GlobalTensor<U> view;
        return view.SetGlobalBuffer((__gm__ U*)start, size * sizeof(T) * npulab::PACKED<U> / sizeof(U) / npulab::PACKED<T>), view;
    }
    template <CacheRwMode access = CacheRwMode::RW> void SetL2CacheHint(CacheMode mode) {
        bypass = mode == CacheMode::CACHE_MODE_DISABLE ? bypass | int(access) : bypass & ~int(access);
    }
    void send() const { npulab::group("global", uint64_t(start), npulab::dtype<T>(), bypass, size); }
    NPULAB_DECLARE(GlobalTensor)
};

template <class T> class LocalTensor;
// `a + b` of two tensors, which runs when it is assigned.
template <class T> struct Formula { const char* sign; const LocalTensor<T>&a, &b; };
#define NPULAB_OPERATOR(sign) Formula<T> operator sign(const LocalTensor& other) const { return {#sign, *this, other}; }

template <class T> class LocalTensor {
    template <class> friend class LocalTensor;
    int64_t offset_bytes = 0;
    ShapeInfo info;
    template <class V> void change(const char* how, V value) { id = npulab::make("changed", *this, how, value), offset_bytes = 0; }

public:
    using PrimType = T;
    uint32_t id = 0;
    LocalTensor() {}
    LocalTensor(TPosition position, uint32_t address, uint32_t size)
        : id(npulab::make("declared", npulab::Type<T>(), position, address, size / npulab::PACKED<T>)) {}
    explicit LocalTensor(uint32_t address) : LocalTensor(TPosition::VECCALC, address, 0) {}
    template <class... Call> static LocalTensor made_by(const Call&... call) {
        LocalTensor tensor;
        return tensor.id = npulab::make(call...), tensor;
    }
    template <class U> LocalTensor<U> ReinterpretCast() const {
        LocalTensor<U> view;
        return view.id = id, view.offset_bytes = offset_bytes, view;
    }
    LocalTensor operator[](uint32_t offset) const {  // addresses wrap round, so it can also go back
        LocalTensor view = ReinterpretCast<T>();
        return view.offset_bytes += int32_t(offset) / npulab::PACKED<T> * int64_t(sizeof(T)), view;
    }
    NPULAB_OPERATOR(+) NPULAB_OPERATOR(-) NPULAB_OPERATOR(*) NPULAB_OPERATOR(/) NPULAB_OPERATOR(&) NPULAB_OPERATOR(|)
    NPULAB_OPERATOR(<) NPULAB_OPERATOR(>) NPULAB_OPERATOR(<=) NPULAB_OPERATOR(>=) NPULAB_OPERATOR(==) NPULAB_OPERATOR(!=)
    template <class U> void operator=(const Formula<U>& of) const { npulab::tell("assign", *this, of.a, of.sign, of.b); }
    __ubuf__ T& operator()(uint32_t index) const { return ((__ubuf__ T*)GetPhyAddr())[int32_t(index)]; }
    template <class U> void SetValue(uint32_t index, U value) const { npulab::tell(".set_value", *this, index, T(value)); }
    uint64_t GetPhyAddr(uint32_t offset = 0) const { return npulab::ask<uint64_t>("address_of", (*this)[offset]); }
    void SetShapeInfo(const ShapeInfo& shape) { change("set_shape_info", info = shape); }
    ShapeInfo GetShapeInfo() const { return info; }
    void SetSize(uint32_t size) { change("set_size", size / npulab::PACKED<T>); }
    void SetBufferLen(uint32_t bytes) { change("set_buffer_len", bytes); }
    void send() const { npulab::group("local", id, offset_bytes, npulab::dtype<T>()); }
    NPULAB_DECLARE(LocalTensor)
};
}  // namespace AscendC

namespace npulab {
template <class T> auto unless_unset(const AscendC::LocalTensor<T>& tensor) { return unless_null(tensor.id ? &tensor : nullptr); }
}

namespace AscendC {
using TBufHandle = uint8_t*;
// A queue or a TBuf, to which a pool of the program's own can give buffers.
struct BufferOwner : npulab::Object {
    void InitStartBufHandle(TBufHandle, uint8_t, uint32_t) {}
    template <class Pool> void InitBufHandle(Pool* pool, uint32_t number, TBufHandle, uint32_t address, uint32_t size) {
        npulab::tell("init_buffer_at", pool->handle(), *this, number, address, size);
    }
};

template <TPosition FROM, TPosition TO, int32_t DEPTH, auto MASK = 0> struct TQueBind : BufferOwner {
    TQueBind() : BufferOwner{npulab::make("TQueBind", FROM, TO, DEPTH)} {}
    template <class T> LocalTensor<T> AllocTensor() {
        static_assert(DEPTH != 0, "a queue of depth 0 fills a tensor in place: AllocTensor(tensor). Or give it depth 1");
        return LocalTensor<T>::made_by(".alloc_tensor", *this, npulab::Type<T>());
    }
    template <class T> void AllocTensor(LocalTensor<T>& tensor) {
        static_assert(DEPTH == 0, "only a queue of depth 0 fills a tensor in place. Use AllocTensor<T>()");
        tensor = LocalTensor<T>::made_by("alloc_in_place", *this, npulab::Type<T>());
    }
    NPULAB_DECLARE(TQueBind)
    template <class T> void DeQue(LocalTensor<T>& tensor) { tensor = DeQue<T>(); }
};
template <TPosition POSITION, int32_t DEPTH, auto MASK = 0> struct TQue : TQueBind<POSITION, POSITION, DEPTH, MASK> {};

template <TPosition POSITION = TPosition::VECCALC> struct TBuf : BufferOwner {
    TBuf() : BufferOwner{npulab::make("TBuf", POSITION)} {}
    // These two are a queue's.
    template <class T> LocalTensor<T> AllocTensor() const { return Get<T>(); }
    template <class T> void FreeTensor(const LocalTensor<T>&) {}
    NPULAB_DECLARE(TBuf)
};

template <pipe_t FROM, pipe_t TO> struct TQueSync {
    void SetFlag(TEventID id) { set_flag(FROM, TO, event_t(id)); }
    void WaitFlag(TEventID id) { wait_flag(FROM, TO, event_t(id)); }
};

// What a TPipe and a pool share.
struct Allocator : npulab::Object {
    bool InitBuffer(BufferOwner& queue, uint8_t num, uint32_t len) { return npulab::tell("init_buffer", *this, queue, num, len), true; }
    template <TPosition position> bool InitBuffer(TBuf<position>& buffer, uint32_t len) {
        return npulab::tell("init_buffer", *this, buffer, len), true;
    }
    template <class Pool, class... Shared> bool InitBufPool(Pool& pool, uint32_t len, Shared&... shared) {
        return npulab::tell(".init_buf_pool", *this, pool.handle(), len, shared.handle()...), pool.Init(), true;
    }
};

template <TPosition position, uint32_t buffers = 4> struct TBufPool : Allocator {
    TBufPool() : Allocator{npulab::make("TBufPool", position, buffers)} {}
    void Init() {}
    void Reset() { npulab::tell(".reset", *this); }
    const Object& handle() const { return *this; }
};
#define EXTERN_IMPL_BUFPOOL(Name, position, buffers) public: \
    __aicore__ void Init() { next_ = npulab::ask<uint32_t>("pool_start", pool_), count_ = 0; } \
    __aicore__ void Reset() { pool_.Reset(), Init(); } \
    __aicore__ AscendC::TBufHandle GetBufHandle(uint8_t) { return nullptr; } \
    __aicore__ void SetCurAddr(uint32_t address) { next_ = address; } \
    __aicore__ uint32_t GetCurAddr() { return next_; } \
    __aicore__ void SetCurBufSize(uint8_t count) { count_ = count; } \
    __aicore__ uint8_t GetCurBufSize() { return count_; } \
    __aicore__ const npulab::Object& handle() const { return pool_; } \
    private: AscendC::TBufPool<position, buffers> pool_; uint32_t next_ = 0, count_ = 0

struct TPipe : Allocator {
    TPipe() : Allocator{npulab::make("TPipe")} { npulab::npulab_core.pipe = this; }
    TPipe(const TPipe&) = delete;
    ~TPipe() { npulab::tell("end_of_pipe", *this); }
    NPULAB_DECLARE(TPipe)
};

// Lays tensors end to end from address 0, for kernels that set their own flags.
template <Hardware memory = Hardware::UB> class LocalMemAllocator {
    static constexpr TPosition HOME[] = {TPosition::GM, TPosition::VECCALC, TPosition::A1, TPosition::A2,
                                         TPosition::B2, TPosition::CO1, TPosition::C2};
    uint32_t next = 0;

public:
    uint32_t GetCurAddr() const { return next; }
    template <TPosition position, class T> LocalTensor<T> Alloc(uint32_t size) {
        LocalTensor<T> tensor(position, next, size);
        // Not rounded up, as on the chip.
        return next += size * sizeof(T) / npulab::PACKED<T>, tensor;
    }
    template <TPosition position, class T, uint32_t size> LocalTensor<T> Alloc() { return Alloc<position, T>(size); }
    template <class T> LocalTensor<T> Alloc(uint32_t size) { return Alloc<HOME[int(memory)], T>(size); }
    template <class T, uint32_t size> LocalTensor<T> Alloc() { return Alloc<T>(size); }
};

NPULAB_DECLARE(instructions)

// The calls that write to a tensor or an array among their arguments.
template <class T, TPosition position> bool PopStackBuffer(LocalTensor<T>& tensor) {
    if (position < TPosition::VECIN) npulab::not_modelled("PopStackBuffer outside UB");
    return tensor = LocalTensor<T>::made_by("pop_stack_buffer"), true;
}
template <class T> void Concat(LocalTensor<T>& concat, const LocalTensor<T>& src, const LocalTensor<T>&, int32_t) { concat = src; }
template <class T, bool stops = false> void MrgSort(const LocalTensor<T>& dst, const MrgSortSrcList<T>& lists,
        const uint16_t* lengths, uint32_t* taken, uint16_t validBit, int32_t repeatTime) {
    npulab::tell("mrg_sort", dst, lists, MrgSort4Info(lengths, stops, validBit, repeatTime));
    using npulab::result;
    if (stops) npulab::ask<int>("get_mrg_sort_result", result(taken[0]), result(taken[1]), result(taken[2]), result(taken[3]));
}

// The copies under DataCopy and DataCopyPad, which shipped kernels call with plain pointers.
template <class T> auto TensorAt(__ubuf__ T* at) {
    return LocalTensor<T>::made_by("at_pointer", uint64_t(at));
}
template <class T> auto TensorAt(__gm__ T* at) {
    GlobalTensor<T> tensor;
    return tensor.SetGlobalBuffer(at), tensor;
}
#define NPULAB_COPY(op, a, b, ...) op(AscendC::TensorAt(a), AscendC::TensorAt(b), __VA_ARGS__)
#define DataCopyPadGm2UBImpl(...) NPULAB_COPY(DataCopyPad, __VA_ARGS__)
#define DataCopyUB2GMImpl(a, b, ...) NPULAB_COPY(DataCopy, a, b, AscendC::DataCopyParams(__VA_ARGS__))

template <class T> struct TensorDesc {
    uint64_t rank, *shape;
    __gm__ T* start;
    void SetShapeAddr(uint64_t* room) { shape = room; }
    uint64_t GetDim() const { return rank; }
    uint64_t GetShape(uint32_t axis) const { return shape[axis]; }
    __gm__ T* GetDataPtr() const { return start; }
};

// A list of tensors in GM: the offset of the pointers in bytes, the shapes, and then the pointers.
class ListTensorDesc {
    __gm__ uint64_t* words = nullptr;

public:
    ListTensorDesc() {}
    ListTensorDesc(__gm__ void* list, uint32_t = 0, uint32_t = 0) { Init(list); }
    void Init(__gm__ void* list, uint32_t = 0, uint32_t = 0) { words = (__gm__ uint64_t*)list; }
    template <class T> __gm__ T* GetDataPtr(uint32_t index) const { return (__gm__ T*)words[words[0] / 8 + index]; }
    uint32_t GetSize() const { return words[1] >> 32; }
    // As on the chip, this takes all to have the rank of the first.
    template <class T> void GetDesc(TensorDesc<T>& desc, uint32_t index) const {
        desc.rank = uint32_t(words[1]), desc.start = GetDataPtr<T>(index);
        npulab::load(desc.shape, words + 2 + index * (1 + desc.rank), 8 * desc.rank);
    }
};
}  // namespace AscendC

#define NPULAB_DUMP(name, space) template <class T> void name(space T* at, uint32_t label, uint32_t count) { \
    npulab::tell("dump_at", uint64_t(at), npulab::dtype<T>(), label, count); }
NPULAB_DUMP(asc_dump_gm, __gm__) NPULAB_DUMP(asc_dump_ubuf, __ubuf__)
NPULAB_DUMP(asc_dump_l1buf, __cbuf__) NPULAB_DUMP(asc_dump_cbuf, __cc__)

inline AscendC::TPipe* GetTPipePtr() { return static_cast<AscendC::TPipe*>(npulab::npulab_core.pipe); }
namespace AscendC { using ::GetTPipePtr; }
