// The high-level Matmul, and the compile-time configs that choose among the vendor's templates.
#pragma once
#include "tensors.h"

enum class MatmulConfigMode { CONFIG_NORM, CONFIG_MDL, CONFIG_SPECIALMDL, CONFIG_IBSHARE };
enum IterateMode : uint8_t { ITERATE_MODE_NORMAL = 1, ITERATE_MODE_ALL = 2, ITERATE_MODE_BATCH = 4, ITERATE_MODE_DEFAULT = 255 };
enum BatchOutMode { SINGLE_BATCH, MULTI_BATCH, DYNAMIC };
struct MatmulShapeParams { uint32_t singleCoreM, singleCoreN, singleCoreK, basicM, basicN, basicK; };
struct MatmulBatchParams { bool isNBatch; BatchMode batchMode; bool isBiasBatch = true; };
struct MatmulBiasParams { bool enableSetBias = true; };
struct MatmulFuncParams {
    bool intrinsicsCheck, enVecND2NZ, enableDoubleCache, enableL1CacheUB;
    uint32_t doMTE2Preload;
    IterateOrder iterateOrder;
    ScheduleType scheduleType;
    bool enableReuse = true, enableUBReuse, isPartialOutput, isA2B2Shared, isEnableChannelSplit, enableKdimReorderLoad;
};

// npulab has one Matmul, so it ignores the choices of speed. It refuses those that change the result.
struct MatmulConfig {
    bool doNorm, doBasicBlock, doMultiDataLoad;
    uint32_t basicM, basicN, basicK;
    bool intrinsicsCheck, isNBatch, enVecND2NZ, doSpecialBasicBlock;
    uint32_t doMTE2Preload, singleCoreM, singleCoreN, singleCoreK, stepM, stepN, baseMN, singleCoreMN;
    bool enUnitFlag, isPerTensor, hasAntiQuantOffset, doIBShareNorm, doSpecialMDL, enableInit;
    BatchMode batchMode;
    bool enableEnd, enableGetTensorC, enableSetOrgShape, enableSetBias, enableSetTail, enableQuantVector, enableSetDefineData;
    uint8_t iterateMode;
    bool enableReuse, enableUBReuse, enableL1CacheUB, intraBlockPartSum;
    IterateOrder iterateOrder;
    ScheduleType scheduleType;
    bool enableDoubleCache, isBiasBatch = true, enableStaticPadZeros, isPartialOutput, enableMixDualMaster;
    bool isA2B2Shared, isEnableChannelSplit, enableKdimReorderLoad, isCO1Shared;
    uint32_t sharedCO1BufferSize;
    BatchOutMode bmmOutMode;
    bool enableL1BankConflictOptimise, enableRelu;

    constexpr const char* unmodelled() const {
        return isPartialOutput ? "isPartialOutput" : isEnableChannelSplit ? "isEnableChannelSplit"
             : enableMixDualMaster ? "enableMixDualMaster" : isNBatch ? "isNBatch" : enableRelu ? "enableRelu"
             : intraBlockPartSum ? "intraBlockPartSum" : !isBiasBatch ? "isBiasBatch = false" : "";
    }
    constexpr void take(const MatmulShapeParams& p) {
        singleCoreM = p.singleCoreM, singleCoreN = p.singleCoreN, singleCoreK = p.singleCoreK;
        basicM = p.basicM, basicN = p.basicN, basicK = p.basicK;
    }
    constexpr void take(const MatmulBatchParams& p) { isNBatch = p.isNBatch, isBiasBatch = p.isBiasBatch; }
    constexpr void take(const MatmulBiasParams&) {}
    constexpr void take(const MatmulFuncParams& p) {
        isPartialOutput = p.isPartialOutput, isEnableChannelSplit = p.isEnableChannelSplit;
    }
};
template <MatmulConfigMode, class... Parts> constexpr MatmulConfig GetMMConfig(const Parts&... parts) {
    MatmulConfig config{};
    return (config.take(parts), ...), config;
}
constexpr MatmulConfig npulab_config(bool isNBatch, bool enableMixDualMaster = false) {
    MatmulConfig config{};
    return config.isNBatch = isNBatch, config.enableMixDualMaster = enableMixDualMaster, config;
}
constexpr MatmulConfig GetNormalConfig(bool = false, bool batchLoop = false, bool = false, BatchMode = {}, bool = true,
        IterateOrder = {}, ScheduleType = {}, bool = true, bool dualMaster = false, BatchOutMode = {}) {
    return npulab_config(batchLoop, dualMaster);
}
constexpr MatmulConfig GetMDLConfig(bool = false, bool batchLoop = false, uint32_t = 0, bool = false, bool = false, bool = false,
        bool = false, bool = true, bool = true, bool = false, bool dualMaster = false, bool = false, bool = false) {
    return npulab_config(batchLoop, dualMaster);
}
constexpr MatmulConfig GetSpecialMDLConfig(bool = false, bool batchLoop = false, uint32_t = 0, bool = false, bool = false,
        bool = false) { return npulab_config(batchLoop); }
constexpr MatmulConfig GetBasicConfig(uint32_t, uint32_t, uint32_t, bool = false, bool batchLoop = false, BatchMode = {}) {
    return npulab_config(batchLoop);
}
constexpr MatmulConfig GetIBShareNormConfig(bool = false, bool batchLoop = false, bool = false, BatchMode = {}, bool = false,
        bool = true) { return npulab_config(batchLoop); }
constexpr MatmulConfig CFG_NORM{}, CFG_MDL{}, CFG_IBSHARE_NORM{}, MM_CFG_BB{};

// A tiling that is fixed at compile time. Its fields that stay 0 come from the run-time one.
struct MatmulApiStaticTiling : TCubeTiling {
    MatmulConfig cfg{};
    constexpr const char* unmodelled() const { return cfg.unmodelled(); }
};

namespace AscendC {
template <class A, class B, class C, class Bias>
constexpr MatmulApiStaticTiling GetMatmulApiTiling(const MatmulConfig& config, int32_t = 0) {
    MatmulApiStaticTiling fixed{};
    fixed.cfg = config, fixed.baseM = config.basicM, fixed.baseN = config.basicN, fixed.baseK = config.basicK;
    fixed.singleCoreM = config.singleCoreM, fixed.singleCoreN = config.singleCoreN, fixed.singleCoreK = config.singleCoreK;
    if (config.basicM && config.basicN && config.basicK) {  // two buffers where two blocks fit in 64 KiB
        fixed.dbL0A = 2 * config.basicM * config.basicK * sizeof(typename A::T) <= 64 << 10 ? 2 : 1;
        fixed.dbL0B = 2 * config.basicK * config.basicN * sizeof(typename B::T) <= 64 << 10 ? 2 : 1;
    }
    return fixed;
}

template <TPosition POSITION, CubeFormat FORMAT, class TYPE, bool ISTRANS = false,
          LayoutMode LAYOUT = LayoutMode::NONE, bool IBSHARE = false>
struct MatmulType {
    using T = TYPE;
    static constexpr TPosition pos = POSITION;
    static constexpr CubeFormat format = FORMAT;
    static constexpr bool isTrans = ISTRANS, ibShare = IBSHARE;
    static constexpr LayoutMode layout = LAYOUT;
    void send() const { npulab::group("MatmulType", pos, format, npulab::Type<T>(), isTrans, layout); }
};

template <class T> struct GetMmDstType { using Type = std::conditional_t<std::is_integral_v<T>, int32_t, float>; };

template <auto... callbacks> struct MatmulCallBackFunc {
    static constexpr bool any = (!std::is_null_pointer_v<decltype(callbacks)> || ...);
};

template <class A, class B, class C, class Bias = C, const auto& CONFIG = CFG_NORM, class Callbacks = MatmulCallBackFunc<>>
struct Matmul : npulab::Object {
    using AType = A;
    using BType = B;
    using CType = C;
    using BiasType = Bias;
    using AT = typename A::T;
    using BT = typename B::T;
    using CT = typename C::T;
    using BiasT = typename Bias::T;
    Matmul() {
        const char* unmodelled = Callbacks::any ? "callbacks" : A::ibShare && B::ibShare ? "IBSHARE on both sides" : CONFIG.unmodelled();
        id = npulab::make("Matmul", A{}, B{}, C{}, Bias{}, unmodelled, npulab::unless_null(fixed(&CONFIG)));
    }
    void Init(const TCubeTiling* tiling, TPipe* pipe = nullptr) {
        npulab::ask<int>(".init", *this, npulab::unless_null(tiling), npulab::unless_null(pipe ? pipe : GetTPipePtr()), GetSysWorkSpacePtr());
    }
    NPULAB_DECLARE(Matmul)
    NPULAB_DECLARE(MatmulClient)

private:
    static const TCubeTiling* fixed(const TCubeTiling* tiling) { return tiling; }
    static const TCubeTiling* fixed(const MatmulConfig*) { return nullptr; }
};
template <class A, class B, class C, class Bias = C, const auto& CONFIG = CFG_NORM, class Callbacks = MatmulCallBackFunc<>>
struct MatmulImpl : Matmul<A, B, C, Bias, CONFIG, Callbacks> {
    using CT = typename C::T;
    NPULAB_DECLARE(MatmulImpl)
};
}  // namespace AscendC
namespace matmul = AscendC;

namespace npulab {
inline Object registered(const Object& matmul) { return matmul; }
inline auto registered(const TCubeTiling* tiling) { return unless_null(tiling); }
// It waits for the answer, because in a mixed launch the cube core's kernel ends here.
template <class... T> void register_matmuls(AscendC::TPipe* pipe, GM_ADDR workspace, const T&... matmuls_and_tilings) {
    ask<int>("register_matmuls", *pipe, workspace, registered(matmuls_and_tilings)...);
}
}  // namespace npulab
#define REGIST_MATMUL_OBJ npulab::register_matmuls
