// Ascend C's keywords, constants and small helpers. Its enums, structs and instructions are generated.
#pragma once
#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "bridge.h"

#define __NPU_ARCH__ 2201
#define __CCE_AICORE__ 220
#define __global__
#define __aicore__
#define __host__
#define __host_aicore__
#define __vector__
#define __cube__
#define __mix__(...)
#define __schedmode__(...)
#define __kfc_workspace__
#define __gm__
#define __ubuf__
#define __cbuf__
#define __ca__
#define __cb__
#define __cc__
#define GM_ADDR uint8_t*
#define KERNEL_TASK_TYPE_DEFAULT(...)  // sources.py reads it
#define ASCEND_IS_AIC (npulab::core.is_cube)
#define ASCEND_IS_AIV (!npulab::core.is_cube)
#define ASCEND_IS_NOT_AIC ASCEND_IS_AIV
#define ASCEND_IS_NOT_AIV ASCEND_IS_AIC
#define g_coreType (npulab::core.is_cube ? AscendC::AIC : AscendC::AIV)
#define likely(condition) (condition)
#define unlikely(condition) (condition)
#define NPULAB_TODO() npulab::ask<void>("todo", {}, {})

#define ascendc_assert(condition, ...) ((condition) ? void() : npulab::failed(#condition, ##__VA_ARGS__))
#define assert ascendc_assert
#define ASSERT ascendc_assert
#define ASCENDC_ASSERT(condition, ...) do { if (!(condition)) { __VA_ARGS__; npulab::failed(#condition); } } while (0)
#define KERNEL_LOG(level, format, ...) printf(format "\n", ##__VA_ARGS__)
#define PRINTF printf

extern int64_t block_idx, block_num;
enum event_t { EVENT_ID0, EVENT_ID1, EVENT_ID2, EVENT_ID3, EVENT_ID4, EVENT_ID5, EVENT_ID6, EVENT_ID7 };

inline void set_ffts_base_addr(uint64_t) {}  // where cross-core flags live, which needs no setting here

// C's printf, which a 16-bit float reaches as a double.
template <class First, class... Rest> int printf(const char* format, First first, Rest... rest) {
    return fprintf(stdout, format, +first, +rest...);
}

namespace npulab {
template <class... T> void failed(const char* condition, const char* format = "", T... values) {
    fprintf(stdout, format, +values...);
    ask<void>("failed", {}, {condition});
}
}  // namespace npulab

namespace AscendC {
using ::bfloat16_t, ::half, ::printf;
using TEventID = int8_t;
using TTagType = int32_t;
namespace Std = std;
template <class T, class U> using IsSameType = std::is_same<T, U>;
template <bool condition, class T, class U> using Conditional = std::conditional<condition, T, U>;
template <class T, class... Any> constexpr bool SupportType() { return (std::is_same_v<T, Any> || ...); }

constexpr int32_t MIX = 0, AIC = 1, AIV = 2;
constexpr int32_t ONE_BLK_SIZE = 32, DEFAULT_C0_SIZE = 32, BLOCK_CUBE = 16, ONE_REPEAT_BYTE_SIZE = 256;
constexpr int32_t DEFAULT_BLK_NUM = 8, DEFAULT_BLK_STRIDE = 1, DEFAULT_REPEAT_STRIDE = 8;
constexpr int32_t MAX_REPEAT_TIMES = 255, PAD_SIZE = 4, NCHW_CONV_ADDR_LIST_SIZE = 16, MRG_SORT_ELEMENT_LEN = 4, K_MAX_DIM = 8;
constexpr uint32_t TOTAL_UB_SIZE = 192 << 10, TOTAL_VEC_LOCAL_SIZE = 184 << 10;
constexpr uint32_t TOTAL_L1_SIZE = (512 << 10) - 128, TOTAL_L0C_SIZE = 128 << 10;
constexpr uint64_t MASK_PLACEHOLDER = 0, MASK_PLACEHOLDER_LIST[2] = {}, RESERVED_WORKSPACE = 16 << 20;

inline int64_t GetBlockIdx() { return npulab::core.block; }
inline int64_t GetBlockNum() { return npulab::core.blocks; }
inline int64_t GetSubBlockIdx() { return npulab::core.sub_block; }
inline int64_t GetSubBlockNum() { return npulab::core.sub_blocks; }
inline int64_t GetTaskRatio() { return npulab::core.sub_blocks; }
inline int64_t GetTaskRation() { return npulab::core.sub_blocks; }
inline GM_ADDR GetSysWorkSpacePtr() { return (uint8_t*)npulab::core.workspace; }
inline GM_ADDR GetUserWorkspace(GM_ADDR workspace) { return workspace + RESERVED_WORKSPACE; }
inline void SetSysWorkspace(GM_ADDR) {}  // the simulator brings its own
inline void SetSysWorkSpacePtr(GM_ADDR) {}
inline void WaitPreTaskEnd() {}  // launches never overlap here
inline void SetNextTaskStart() {}
inline void Trap() { npulab::failed("Trap()"); }
constexpr int16_t GetDataBlockSizeInBytes() { return ONE_BLK_SIZE; }

template <class T, class U, npulab::If<std::is_integral_v<T> && std::is_integral_v<U>> = 0>
constexpr auto DivCeil(T size, U part) { return part ? (size + part - 1) / part : 0; }
template <class T, class U> constexpr auto Ceil(T size, U part) -> decltype(DivCeil(size, part)) { return DivCeil(size, part); }
template <class T, class U> constexpr auto CeilDivision(T size, U part) { return DivCeil(size, part); }
template <class T, class U> constexpr auto AlignUp(T size, U grain) { return DivCeil(size, grain) * grain; }
template <class... T> void GatherMask(npulab::Arg dst, npulab::Arg src, npulab::Arg pattern, bool reduceMode, uint32_t mask, npulab::Arg params, uint64_t& kept) {
    npulab::tell("GatherMask", {dst, src, pattern, reduceMode, mask, params});
    kept = npulab::ask<uint64_t>("get_gather_mask_remain_count", {}, {});
}
inline float ToFloat(bfloat16_t value) { return value; }
inline bfloat16_t ToBfloat16(float value) { return value; }
}  // namespace AscendC
namespace tik2 = AscendC;  // its first name
using AscendC::GetSysWorkSpacePtr, AscendC::SetSysWorkSpacePtr;

// Tiling data, as the host's macros declare it.
namespace npulab {
template <class T> struct TilingData {
    size_t GetDataSize() const { return sizeof(T); }
    void SaveToBuffer(void* buffer, size_t capacity) const {
        if (capacity < sizeof(T)) failed("the buffer has room for the tiling data");
        memcpy(buffer, static_cast<const T*>(this), sizeof(T));
    }
};
}  // namespace npulab
#define BEGIN_TILING_DATA_DEF(name) struct name : npulab::TilingData<name> {
#define TILING_DATA_FIELD_DEF(type, name) \
    type name{}; void set_##name(type value) { this->name = value; } type get_##name() const { return name; }
#define TILING_DATA_FIELD_DEF_ARR(type, count, name) \
    type name[count]{}; void set_##name(const type* values) { memcpy(name, values, sizeof name); } type* get_##name() { return name; }
#define TILING_DATA_FIELD_DEF_STRUCT(type, name) type name{};
#define END_TILING_DATA_DEF }
#define REGISTER_TILING_DATA_CLASS(...)

// The kernel side of an operator project. operators.py defines NPULAB_TILING and NPULAB_TILING_KEY.
#define REGISTER_TILING_DEFAULT(...)
#define GET_TILING_DATA_WITH_STRUCT(type, name, from) type name; memcpy((void*)&name, from, sizeof name)
#define GET_TILING_DATA(name, from) GET_TILING_DATA_WITH_STRUCT(NPULAB_TILING, name, from)
#define TILING_KEY_IS(key) (NPULAB_TILING_KEY == (key))
#define TILING_KEY_VAR NPULAB_TILING_KEY
#define ASCENDC_TPL_ARGS_DECL(...)
#define ASCENDC_TPL_SEL(...)
namespace AscendC {
inline GM_ADDR AsGiven(GM_ADDR workspace) { return workspace; }  // an operator's GetUserWorkspace
}
