// Ascend C's keywords, constants and built-ins. language/tables has its structs and instructions.
#pragma once
#include "bridge.h"

// The compiler keeps these in its IR, where building/ reads them.
#define __global__ __attribute__((used, annotate("kernel")))
#define __aicore__ __attribute__((annotate("aicore")))
#define __host__ __attribute__((annotate("host")))
#define __host_aicore__ __host__ __aicore__
#define __vector__ __attribute__((annotate("vector")))
#define __cube__ __attribute__((annotate("cube")))
#define __mix__(cubes, vectors) __attribute__((annotate("mix", int(cubes), int(vectors))))
#define __BLOCK_LOCAL__ __attribute__((annotate("block_local")))
#define __gm__ __attribute__((address_space(1)))
#define __ubuf__ __attribute__((address_space(2)))
#define __cbuf__ __attribute__((address_space(3)))
#define __ca__ __attribute__((address_space(4)))
#define __cb__ __attribute__((address_space(5)))
#define __cc__ __attribute__((address_space(6)))
#define KERNEL_TASK_TYPE_DEFAULT(type) npulab_kernel_type(type)
enum KernelMetaType {  // numbered as the simulator's KernelType
    KERNEL_TYPE_AIV_ONLY, KERNEL_TYPE_AIC_ONLY, KERNEL_TYPE_MIX_AIV_1_0 = 4, KERNEL_TYPE_MIX_AIC_1_0,
    KERNEL_TYPE_MIX_AIC_1_1, KERNEL_TYPE_MIX_AIC_1_2
};
extern "C" inline void npulab_kernel_type(KernelMetaType, int is_for_key = 0) {}

#define __NPU_ARCH__ 2201
#define __CCE_AICORE__ 220
#define __schedmode__(mode)
#define __forceinline__ inline
#define __kfc_workspace__
#define GM_ADDR __gm__ uint8_t*
#define ASCEND_IS_AIC (bool(npulab::npulab_core.is_cube))
#define ASCEND_IS_AIV (!npulab::npulab_core.is_cube)
#define ASCEND_IS_NOT_AIC ASCEND_IS_AIV
#define ASCEND_IS_NOT_AIV ASCEND_IS_AIC
#define g_coreType (ASCEND_IS_AIC ? AscendC::AIC : AscendC::AIV)
#define likely(condition) (condition)
#define unlikely(condition) (condition)
#define NPULAB_TODO() (void)npulab::ask<int>("todo")

#define ascendc_assert(condition, ...) ((condition) ? void() : npulab::failed(#condition, ##__VA_ARGS__))
#include "standard/assert.h"
#define ASSERT ascendc_assert
#define ASCENDC_ASSERT(condition, ...) do { if (!(condition)) { __VA_ARGS__; npulab::failed(#condition); } } while (0)
#define KERNEL_LOG(level, format, ...) printf(format "\n", ##__VA_ARGS__)
#define PRINTF printf

using float16_t = half;
using float32_t = float;
extern int64_t block_idx, block_num;
enum event_t { EVENT_ID0, EVENT_ID1, EVENT_ID2, EVENT_ID3, EVENT_ID4, EVENT_ID5, EVENT_ID6, EVENT_ID7 };
inline void set_ffts_base_addr(uint64_t) {}
inline void icache_preload(int64_t) {}

// The built-ins. They are preferred to the C library's functions, which a kernel cannot call,
// and `min` and `max` yield to any other of their name.
#define NPULAB_PREFERRED __attribute__((enable_if(true, "")))
#define NPULAB_ABS(T) __host_aicore__ inline T abs(T x) NPULAB_PREFERRED { return __builtin_elementwise_abs(x); }
NPULAB_ABS(float) NPULAB_ABS(int) NPULAB_ABS(long) NPULAB_ABS(long long)
__host_aicore__ inline float sqrt(float x) NPULAB_PREFERRED { return __builtin_sqrtf(x); }
template <class A, class B, class... None> __host_aicore__ constexpr std::common_type_t<A, B> min(A a, B b, None...) {
    return b < a ? b : a;
}
template <class A, class B, class... None> __host_aicore__ constexpr std::common_type_t<A, B> max(A a, B b, None...) {
    return a < b ? b : a;
}

namespace npulab {
template <class T> auto printable(T value) {
    if constexpr (is_real<T> && sizeof(T) == 2) return float(value);
    else if constexpr (std::is_enum_v<T>) return int64_t(value);
    else if constexpr (std::is_pointer_v<T> && !std::is_convertible_v<T, const char*>) return uint64_t(value);
    else return value;
}
template <class... T> int print(const char* format, T... values) {
    if (npulab_core.running) return tell("print", format, printable(values)...), 0;
    return __builtin_printf(format, printable(values)...);
}
template <class... T> void failed(const char* condition, const char* format = "", T... values) {
    print(format, values...), ask<int>("failed", condition);
}
inline void load(void* to, const __gm__ void* from, size_t size) { __builtin_memcpy(to, from, size); }
inline int64_t read_register(int64_t value) { return npulab_count(1), value; }

// Tiling data, as the host's macros declare it.
template <class T> struct TilingData {
    size_t GetDataSize() const { return sizeof(T); }
    void SaveToBuffer(void* buffer, size_t capacity) const {
        if (capacity < sizeof(T)) failed("the buffer has room for the tiling data");
        __builtin_memcpy(buffer, static_cast<const T*>(this), sizeof(T));
    }
};
}  // namespace npulab
inline int printf(const char* format) NPULAB_PREFERRED { return npulab::print(format); }
template <class... T> int printf(const char* format, T... values) { return npulab::print(format, values...); }

namespace AscendC {
using ::bfloat16_t, ::half, ::printf;
using TEventID = int8_t;
using TTagType = int32_t;
namespace Std {
using namespace std;
template <class A, class B> __host_aicore__ constexpr auto min(A a, B b) { return a < b ? a : b; }
template <class A, class B> __host_aicore__ constexpr auto max(A a, B b) { return a > b ? a : b; }
template <class T, class... Any> constexpr bool is_one_of_v = (std::is_same_v<T, Any> || ...);
}
template <class T, class U> using IsSameType = std::is_same<T, U>;
template <bool condition, class T, class U> using Conditional = std::conditional<condition, T, U>;
template <class T, class... Any> constexpr bool SupportType() { return Std::is_one_of_v<T, Any...>; }

constexpr int32_t MIX = 0, AIC = 1, AIV = 2;
constexpr int32_t ONE_BLK_SIZE = 32, DEFAULT_C0_SIZE = 32, BLOCK_CUBE = 16, ONE_REPEAT_BYTE_SIZE = 256;
constexpr int32_t DEFAULT_BLK_NUM = 8, DEFAULT_BLK_STRIDE = 1, DEFAULT_REPEAT_STRIDE = 8;
constexpr int32_t MAX_REPEAT_TIMES = 255, PAD_SIZE = 4, NCHW_CONV_ADDR_LIST_SIZE = 16, MRG_SORT_ELEMENT_LEN = 4, K_MAX_DIM = 8;
constexpr uint32_t ONE_BLK_FLOAT_NUM = 8, B32_DATA_NUM_PER_BLOCK = 8, B32_DATA_NUM_PER_REPEAT = 64;
constexpr uint32_t TOTAL_UB_SIZE = 192 << 10, TOTAL_VEC_LOCAL_SIZE = 184 << 10;
constexpr uint32_t TOTAL_L1_SIZE = (512 << 10) - 128, TOTAL_L0C_SIZE = 128 << 10;
constexpr uint64_t MASK_PLACEHOLDER = 0, MASK_PLACEHOLDER_LIST[2] = {}, RESERVED_WORKSPACE = 16 << 20;

NPULAB_DECLARE(types)
using LoadData2dParams = LoadData2DParams;
constexpr FixpipeConfig CFG_NZ{CO2Layout::NZ}, CFG_ROW_MAJOR{CO2Layout::ROW_MAJOR};
constexpr IsResetLoad3dConfig IS_RESER_LOAD3D_DEFAULT_CONFIG;
constexpr SoftmaxConfig SOFTMAX_DEFAULT_CFG;
constexpr AscendQuantConfig ASCEND_QUANT_DEFAULT_CFG;
constexpr CumSumConfig defaultCumSumConfig{true, false, true};
namespace Pattern::Reduce { struct AR; struct RA; }

inline int64_t GetBlockIdx() { return npulab::read_register(npulab::npulab_core.block); }
inline int64_t GetBlockNum() { return npulab::read_register(npulab::npulab_core.blocks); }
inline int64_t GetSubBlockIdx() { return npulab::read_register(npulab::npulab_core.sub_block); }
inline int64_t GetSubBlockNum() { return npulab::read_register(npulab::npulab_core.sub_blocks); }
inline int64_t GetTaskRatio() { return GetSubBlockNum(); }
inline int64_t GetTaskRation() { return GetSubBlockNum(); }
inline GM_ADDR GetSysWorkSpacePtr() { return (GM_ADDR)npulab::npulab_core.workspace; }
inline GM_ADDR GetUserWorkspace(GM_ADDR workspace) { return workspace + RESERVED_WORKSPACE; }
inline GM_ADDR AsGiven(GM_ADDR workspace) { return workspace; }  // an operator's GetUserWorkspace
inline void SetSysWorkspace(GM_ADDR) {}
inline void SetSysWorkSpacePtr(GM_ADDR) {}
template <bool force = false> void WaitPreTaskEnd() {}
template <pipe_t vector = PIPE_MTE3, pipe_t cube = PIPE_FIX, bool force = false> void SetNextTaskStart() {}
inline void ICachePreLoad(int64_t) {}
inline void Trap() { npulab::failed("Trap()"); }
struct AscendCUtils {
    template <class T> static void SetMask(int32_t length) { npulab::tell("set_vector_mask", length, MaskMode::NORMAL); }
};
constexpr int16_t GetDataBlockSizeInBytes() { return ONE_BLK_SIZE; }

// Each is one operation of the scalar unit, as asc.ceildiv is.
template <class T, class U, npulab::If<std::is_integral_v<T> && std::is_integral_v<U>> = 0>
constexpr auto DivCeil(T size, U part) {
    if (!__builtin_is_constant_evaluated()) npulab::npulab_count(1);
    return part ? (size + part - 1) / part : 0;
}
template <class T, class U> constexpr auto Ceil(T size, U part) -> decltype(DivCeil(size, part)) { return DivCeil(size, part); }
template <class T, class U> constexpr auto CeilDivision(T size, U part) { return DivCeil(size, part); }
template <class T, class U> __host_aicore__ constexpr auto AlignUp(T size, U grain) { return DivCeil(size, grain) * grain; }
__aicore__ inline float ToFloat(bfloat16_t value) { return value; }
__aicore__ inline bfloat16_t ToBfloat16(float value) { return value; }
}  // namespace AscendC
namespace tik2 = AscendC;  // its first name
using AscendC::GetSysWorkSpacePtr, AscendC::SetSysWorkSpacePtr;

// The compiler's own calls. Its block is the launch's, which in a mixed kernel has several vector cores.
inline int64_t get_block_idx() { return AscendC::GetBlockIdx() / npulab::npulab_core.sub_blocks; }
inline int64_t get_block_num() { return AscendC::GetBlockNum(); }
inline int64_t get_subblockid() { return AscendC::GetSubBlockIdx(); }
inline int64_t get_subblockdim() { return AscendC::GetSubBlockNum(); }
inline int64_t clz(uint64_t value) { return npulab::read_register(__builtin_clzg(value, 64)); }
inline void set_flag(pipe_t from, pipe_t to, event_t id) { npulab::tell("flag_between", true, from, to, id); }
inline void wait_flag(pipe_t from, pipe_t to, event_t id) { npulab::tell("flag_between", false, from, to, id); }
inline void pipe_barrier(pipe_t pipe) { npulab::tell("pipe_barrier", pipe); }

namespace npulab {
template <> inline void Type<AscendC::Pattern::Reduce::AR>::send() const { put(AscendC::ReducePattern::AR); }
template <> inline void Type<AscendC::Pattern::Reduce::RA>::send() const { put(AscendC::ReducePattern::RA); }
}
