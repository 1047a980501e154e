// Tensors, queues and allocators: typed handles on the simulator's own.
#pragma once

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
        memcpy(shape, padded, dims * sizeof *shape), memcpy(originalShape, original, originalDims * sizeof *shape);
    }
    ShapeInfo(uint8_t dims, const uint32_t* padded, DataFormat format = DataFormat::ND) : ShapeInfo(dims, padded, dims, padded, format) {}
    void send() const { npulab::put("list", {shapeDim, shape, originalShapeDim, originalShape, dataFormat}); }
};

template <class T> class GlobalTensor {
    ShapeInfo info;
    T* start = nullptr;
    uint64_t size = 0;
    int bypass = 0;  // the CacheRwMode bits of the accesses that go round L2

public:
    using PrimType = T;
    void SetGlobalBuffer(T* buffer, uint64_t bufferSize = 0) { start = buffer, size = bufferSize; }
    GlobalTensor operator[](int64_t offset) const {
        GlobalTensor view = *this;
        return view.start += offset, view.size -= size ? offset : 0, view;
    }
    T* GetPhyAddr(uint64_t offset = 0) const { return start + offset; }
    uint64_t GetSize() const { return size; }
    void SetShapeInfo(const ShapeInfo& shape) { info = shape; }
    ShapeInfo GetShapeInfo() const { return info; }
    template <class U> GlobalTensor<U> ReinterpretCast() const {
        GlobalTensor<U> view;
        return view.SetGlobalBuffer((U*)start, size * sizeof(T) / sizeof(U)), view;
    }
    template <CacheRwMode access = CacheRwMode::RW> void SetL2CacheHint(CacheMode mode) {
        bypass = mode == CacheMode::CACHE_MODE_DISABLE ? bypass | int(access) : bypass & ~int(access);
    }
    T GetValue(int64_t offset) const { return npulab::ask<T>(".GetValue", {}, {*this, offset}); }
    const T operator()(int64_t offset) const { return GetValue(offset); }
    void SetValue(int64_t offset, T value) const { npulab::tell(".SetValue", {*this, offset, value}); }
    void send() const { npulab::put("global", {npulab::pointer(start), npulab::dtype<T>(), bypass}); }
    NPULAB_METHODS_GlobalTensor
};

template <class T> class LocalTensor {
    template <class> friend class LocalTensor;
    uint32_t id = 0;
    int64_t offset_bytes = 0;
    ShapeInfo info;
    void change(const char* how, npulab::Arg value) { id = npulab::make("changed", {*this, how, value}), offset_bytes = 0; }

public:
    using PrimType = T;
    LocalTensor() {}
    LocalTensor(TPosition position, uint32_t address, uint32_t size)
        : id(npulab::make("LocalTensor", {npulab::type<T>(), position, address, size})) {}
    explicit LocalTensor(uint32_t address) : LocalTensor(TPosition::VECCALC, address, 0) {}
    static LocalTensor numbered(uint32_t id, int64_t offset_bytes = 0) {
        LocalTensor tensor;
        return tensor.id = id, tensor.offset_bytes = offset_bytes, tensor;
    }
    LocalTensor operator[](int64_t offset) const { return numbered(id, offset_bytes + offset * sizeof(T)); }
    template <class U> LocalTensor<U> ReinterpretCast() const { return LocalTensor<U>::numbered(id, offset_bytes); }
    T GetValue(int64_t index) const { return npulab::ask<T>(".GetValue", {}, {*this, index}); }
    const T operator()(int64_t index) const { return GetValue(index); }
    template <class U> void SetValue(int64_t index, U value) const { npulab::tell(".SetValue", {*this, index, T(value)}); }
    uint32_t GetSize() const { return npulab::ask<uint32_t>(".GetSize", {}, {*this}); }
    uint32_t GetLength() const { return npulab::ask<uint32_t>(".GetLength", {}, {*this}); }
    int32_t GetPosition() const { return npulab::ask<int32_t>(".GetPosition", {}, {*this}); }
    uint64_t GetPhyAddr(uint32_t offset = 0) const { return npulab::ask<uint64_t>(".GetPhyAddr", {}, {*this, offset}); }
    void SetShapeInfo(const ShapeInfo& shape) { change("set_shape_info", info = shape); }
    ShapeInfo GetShapeInfo() const { return info; }
    void SetSize(uint32_t size) { change("set_size", size); }
    void SetBufferLen(uint32_t bytes) { change("set_buffer_len", bytes); }
    void send() const { npulab::put("local", {id, offset_bytes, npulab::dtype<T>()}); }
    NPULAB_METHODS_LocalTensor
};

using TBufHandle = uint8_t*;
// A queue or a TBuf, to which a pool of the program's own can give buffers.
struct BufferOwner : npulab::Object {
    void InitStartBufHandle(TBufHandle, uint8_t, uint32_t) {}
    template <class Pool> void InitBufHandle(Pool* pool, uint32_t number, TBufHandle, uint32_t address, uint32_t size) {
        npulab::tell("init_buffer_at", {pool->handle(), *this, number, address, size});
    }
};

template <TPosition from, TPosition to, int32_t depth, auto mask = 0> struct TQueBind : BufferOwner {
    TQueBind() : BufferOwner{npulab::make("TQueBind", {from, to, depth})} {}
    template <class T> LocalTensor<T> AllocTensor() {
        static_assert(depth != 0, "a queue of depth 0 fills a tensor in place: AllocTensor(tensor). Or give it depth 1");
        return take<T>(".AllocTensor");
    }
    template <class T> LocalTensor<T> DeQue() { return take<T>(".DeQue"); }
    template <TPosition a, TPosition b, class T> LocalTensor<T> DeQue() { return take<T>(".DeQue", a, b); }
    template <class T> void AllocTensor(LocalTensor<T>& tensor) {
        static_assert(depth == 0, "only a queue of depth 0 fills a tensor in place. Use AllocTensor<T>()");
        tensor = take<T>("alloc_in_place");
    }
    template <class T> void DeQue(LocalTensor<T>& tensor) { tensor = DeQue<T>(); }
    template <class T> bool EnQue(const LocalTensor<T>& tensor) { return npulab::tell(".EnQue", {*this, tensor}), true; }
    template <TPosition a, TPosition b, class T> bool EnQue(const LocalTensor<T>& tensor) {
        return npulab::tell(".EnQue", {*this, tensor, a, b}), true;
    }
    template <class T> void FreeTensor(const LocalTensor<T>& tensor) { npulab::tell(".FreeTensor", {*this, tensor}); }
    NPULAB_METHODS_TQueBind

private:
    template <class T, class... Route> LocalTensor<T> take(const char* how, Route... route) {
        return LocalTensor<T>::numbered(npulab::make(how, {*this, npulab::type<T>(), route...}));
    }
};
template <TPosition position, int32_t depth, auto mask = 0> struct TQue : TQueBind<position, position, depth, mask> {};

template <TPosition position = TPosition::VECCALC> struct TBuf : BufferOwner {
    TBuf() : BufferOwner{npulab::make("TBuf", {position})} {}
    template <class T, class... Size> LocalTensor<T> Get(Size... size) {
        return LocalTensor<T>::numbered(npulab::make(".Get", {*this, npulab::type<T>(), size...}));
    }
    template <class T> void FreeTensor(const LocalTensor<T>&) {}  // inherited from a queue, and of no use
    template <class T> LocalTensor<T> GetWithOffset(uint32_t size, uint32_t offsetBytes) {
        return LocalTensor<T>::numbered(npulab::make(".GetWithOffset", {*this, size, offsetBytes, npulab::type<T>()}));
    }
};

// What a TPipe and a pool share.
struct Allocator : npulab::Object {
    template <class... Sizes> bool InitBuffer(Object& owner, Sizes... sizes) {
        return npulab::tell("init_buffer", {*this, owner, sizes...}), true;
    }
    template <class Pool, class... Shared> bool InitBufPool(Pool& pool, uint32_t size, Shared&... shared) {
        return npulab::tell(".InitBufPool", {*this, pool.handle(), size, shared.handle()...}), pool.Init(), true;
    }
};

template <TPosition position, uint32_t buffers = 4> struct TBufPool : Allocator {
    TBufPool() : Allocator{npulab::make("TBufPool", {position, buffers})} {}
    void Init() {}
    void Reset() { npulab::tell(".Reset", {*this}); }
    const Object& handle() const { return *this; }
};
#define EXTERN_IMPL_BUFPOOL(Name, position, buffers) public: \
    void Init() { next_ = npulab::ask<uint32_t>("pool_start", {}, {pool_}), count_ = 0; } \
    void Reset() { pool_.Reset(), Init(); } \
    AscendC::TBufHandle GetBufHandle(uint8_t) { return nullptr; } \
    void SetCurAddr(uint32_t address) { next_ = address; } uint32_t GetCurAddr() { return next_; } \
    void SetCurBufSize(uint8_t count) { count_ = count; } uint8_t GetCurBufSize() { return count_; } \
    const npulab::Object& handle() const { return pool_; } \
    private: AscendC::TBufPool<position, buffers> pool_; uint32_t next_ = 0, count_ = 0

struct TPipe : Allocator {
    TPipe() : Allocator{npulab::make("TPipe", {})} { npulab::core.pipe = this; }
    TPipe(const TPipe&) = delete;
    ~TPipe() { npulab::tell("end_of_pipe", {*this}); }
    template <class... T> bool InitBuffer(Object& owner, T... sizes) { return Allocator::InitBuffer(owner, sizes...); }
    template <class P, class... S> bool InitBufPool(P& pool, uint32_t size, S&... shared) { return Allocator::InitBufPool(pool, size, shared...); }
    NPULAB_METHODS_TPipe
};
inline TPipe* GetTPipePtr() { return static_cast<TPipe*>(npulab::core.pipe); }

// Lays tensors end to end from address 0, for kernels that set their own flags.
template <Hardware memory = Hardware::UB> class LocalMemAllocator {
    static constexpr TPosition HOME[] = {TPosition::GM, TPosition::VECCALC, TPosition::A1, TPosition::A2,
                                         TPosition::B2, TPosition::CO1, TPosition::C2};
    uint32_t next = 0;

public:
    uint32_t GetCurAddr() const { return next; }
    template <TPosition position, class T> LocalTensor<T> Alloc(uint32_t size) {
        LocalTensor<T> tensor(position, next, size);
        return next += size * sizeof(T), tensor;  // not rounded up, as on the chip
    }
    template <TPosition position, class T, uint32_t size> LocalTensor<T> Alloc() { return Alloc<position, T>(size); }
    template <class T> LocalTensor<T> Alloc(uint32_t size) { return Alloc<HOME[int(memory)], T>(size); }
    template <class T, uint32_t size> LocalTensor<T> Alloc() { return Alloc<T>(size); }
};

template <class T, TPosition> bool PopStackBuffer(LocalTensor<T>& tensor) {
    return tensor = LocalTensor<T>::numbered(npulab::make("pop_stack_buffer", {})), true;
}

// The calls that write to an argument. These overloads fit better than the generated ones.
template <class T> void Concat(LocalTensor<T>& concat, const LocalTensor<T>& src, const LocalTensor<T>&, int32_t) { concat = src; }
inline void GetMrgSortResult(uint16_t& a, uint16_t& b, uint16_t& c, uint16_t& d) {
    int list = 0;
    for (uint16_t* count : {&a, &b, &c, &d}) *count = npulab::ask<uint16_t>("merged_count", {}, {list++});
}
template <class T, bool stops = false, class Lists>
void MrgSort(const LocalTensor<T>& dst, const Lists& lists, const uint16_t* lengths, uint32_t* taken, uint16_t validBit, int32_t repeats) {
    npulab::tell("MrgSort", {dst, lists, MrgSort4Info({lengths[0], lengths[1], lengths[2], lengths[3]}, stops, validBit, repeats)});
    for (int list = 0; stops && list < 4; ++list) taken[list] = npulab::ask<uint32_t>("merged_count", {}, {list});
}

// Its shapes may be bare pointers, whose length only the template knows.
template <class T, int32_t dims, int32_t axis, bool reuse = false, class... Scratch>
void Broadcast(const LocalTensor<T>& dst, const LocalTensor<T>& src, const uint32_t* to, const uint32_t* from, const Scratch&... scratch) {
    using Shape = const uint32_t(&)[dims];
    npulab::tell("Broadcast", {dst, src, (Shape)*to, (Shape)*from, scratch...});
}

// The forms of DataCopy in copy_forms.py.
template <class Dst, class Src> void DataCopy(const Dst& dst, const Src& src, const SliceInfo* to, const SliceInfo* from, uint32_t dims = 1) {
    struct Axes { const SliceInfo* first; uint32_t count; void send() const { npulab::Arg::send_each(first, count); } };
    npulab::tell("copy_slices", {dst, src, Axes{to, dims}, Axes{from, dims}});
}
template <class Dst, class T, class How, npulab::If<std::is_same_v<How, DataCopyCO12DstParams>> = 0>
void DataCopy(const Dst& dst, const LocalTensor<T>& src, const How& how) { npulab::tell("copy_from_l0c", {dst, src, how}); }

// A list of tensors in GM: the offset of the pointers in bytes, the shapes, and then the pointers.
class ListTensorDesc {
    GlobalTensor<uint64_t> words;

public:
    ListTensorDesc() {}
    ListTensorDesc(void* list, uint32_t = 0, uint32_t = 0) { Init(list); }
    void Init(void* list, uint32_t = 0, uint32_t = 0) { words.SetGlobalBuffer((uint64_t*)list); }
    template <class T> T* GetDataPtr(uint32_t index) const { return (T*)words.GetValue(words.GetValue(0) / 8 + index); }
};

// It chooses among the sorts of later chips. Here it reaches only the host's size helper.
enum class SortType { RADIX_SORT, MERGE_SORT };
struct SortConfig { SortType type; bool isDescend, hasSrcIndex, hasDstIndex; void send() const { npulab::put("list", {}); } };

// Types in Ascend C, but values here, which read the same as template arguments.
namespace Pattern::Reduce { constexpr auto AR = ReducePattern::AR, RA = ReducePattern::RA; }
constexpr FixpipeConfig CFG_NZ{CO2Layout::NZ}, CFG_ROW_MAJOR{CO2Layout::ROW_MAJOR};
}  // namespace AscendC
using AscendC::GetTPipePtr;
