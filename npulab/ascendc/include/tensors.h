// Tensors, queues and allocators: typed handles on the simulator's own.
#pragma once

namespace AscendC {
using QuePosition = TPosition;
enum class Hardware { GM, UB, L1, L0A, L0B, L0C, BIAS };

template <class T> class GlobalTensor {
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
    void change(const char* how, npulab::Arg value) { *this = numbered(npulab::make("changed", {*this, how, value})); }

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
    void SetSize(uint32_t size) { change("set_size", size); }
    void SetBufferLen(uint32_t bytes) { change("set_buffer_len", bytes); }
    void send() const { npulab::put("local", {id, offset_bytes, npulab::dtype<T>()}); }
    NPULAB_METHODS_LocalTensor
};

template <TPosition from, TPosition to, int32_t depth, auto mask = 0> struct TQueBind : npulab::Object {
    TQueBind() : Object{npulab::make("TQueBind", {from, to, depth})} {}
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

template <TPosition position = TPosition::VECCALC> struct TBuf : npulab::Object {
    TBuf() : Object{npulab::make("TBuf", {position})} {}
    template <class T, class... Size> LocalTensor<T> Get(Size... size) {
        return LocalTensor<T>::numbered(npulab::make(".Get", {*this, npulab::type<T>(), size...}));
    }
    template <class T> LocalTensor<T> GetWithOffset(uint32_t size, uint32_t offsetBytes) {
        return LocalTensor<T>::numbered(npulab::make(".GetWithOffset", {*this, size, offsetBytes, npulab::type<T>()}));
    }
};

struct TPipe : npulab::Object {
    TPipe() : Object{npulab::make("TPipe", {})} { npulab::core.pipe = this; }
    TPipe(const TPipe&) = delete;
    ~TPipe() { npulab::tell("end_of_pipe", {*this}); }
    template <class... Sizes> bool InitBuffer(Object& owner, Sizes... sizes) {
        return npulab::tell("init_buffer", {*this, owner, sizes...}), true;
    }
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

constexpr FixpipeConfig CFG_NZ{CO2Layout::NZ}, CFG_ROW_MAJOR{CO2Layout::ROW_MAJOR};
}  // namespace AscendC
using AscendC::GetTPipePtr;
