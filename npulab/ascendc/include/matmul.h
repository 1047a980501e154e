// The high-level Matmul, and the compile-time configs that choose among the vendor's templates.
#pragma once
#include "tensors.h"

using AscendC::MatmulConfig;
enum class MatmulConfigMode { CONFIG_NORM, CONFIG_MDL, CONFIG_SPECIALMDL, CONFIG_IBSHARE };
enum IterateMode : uint8_t { ITERATE_MODE_NORMAL = 1, ITERATE_MODE_ALL = 2, ITERATE_MODE_BATCH = 4,
                             ITERATE_MODE_N_BATCH = 8, ITERATE_MODE_DEFAULT = 255 };
enum BatchOutMode : uint8_t { SINGLE_BATCH, MULTI_BATCH, DYNAMIC };

NPULAB_DECLARE(configs)
constexpr MatmulConfig CFG_NORM = GetNormalConfig(), CFG_IBSHARE_NORM = GetIBShareNormConfig();
constexpr MatmulConfig CFG_MDL = GetMDLConfig(), MM_CFG_BB = GetBasicConfig(128, 128, 128);

template <MatmulConfigMode mode, class... Parts> constexpr MatmulConfig GetMMConfig(const Parts&... parts) {
    constexpr MatmulConfig all[] = {CFG_NORM, CFG_MDL, GetSpecialMDLConfig(), CFG_IBSHARE_NORM};
    MatmulConfig config = all[int(mode)];
    return (parts.into(config), ...), config;
}

// A tiling that is fixed at compile time. Its fields that stay 0 come from the run-time one.
struct MatmulApiStaticTiling : TCubeTiling { MatmulConfig cfg = CFG_NORM; };

namespace AscendC {
template <class A, class B, class C, class Bias>
constexpr MatmulApiStaticTiling GetMatmulApiTiling(const MatmulConfig& c, int32_t l1Size = TOTAL_L1_SIZE) {
    MatmulApiStaticTiling t{{}, c};
    int32_t size = c.basicK * sizeof(typename A::T), a = c.basicM * size, b = c.basicN * size;
    if (!a || !b) return t;
    t.baseM = c.basicM, t.baseN = c.basicN, t.baseK = c.basicK, t.isBias = c.enableSetBias;
    t.dbL0A = a <= 32 << 10 ? 2 : 1, t.dbL0B = b <= 32 << 10 ? 2 : 1;
    if (!c.singleCoreM || !c.singleCoreN || !c.singleCoreK) return t;
    t.M = t.singleCoreM = c.singleCoreM, t.N = t.singleCoreN = c.singleCoreN;
    t.Ka = t.Kb = t.singleCoreK = c.singleCoreK, t.stepM = t.stepN = t.dbL0C = 1;
    // The vendor's searches here. This takes two buffers in L1 that are as deep as fits.
    int32_t fit = (l1Size - 4 * t.baseN) / (a + b), all = (t.Ka + t.baseK - 1) / t.baseK;
    t.stepKa = t.stepKb = fit < 2 ? 1 : fit / 2 < all ? fit / 2 : all;
    t.depthA1 = t.depthB1 = fit < 2 ? 1 : 2 * t.stepKa;
    return t;
}

template <TPosition POSITION, CubeFormat FORMAT, class TYPE, bool ISTRANS = false,
          LayoutMode LAYOUT = LayoutMode::NONE, bool IBSHARE = false, TPosition = TPosition::GM>
struct MatmulType {
    using T = TYPE;
    static constexpr TPosition pos = POSITION;
    static constexpr CubeFormat format = FORMAT;
    static constexpr bool isTrans = ISTRANS, ibShare = IBSHARE;
    static constexpr LayoutMode layout = LAYOUT;
    void send() const { npulab::group("MatmulType", pos, format, npulab::Type<T>(), isTrans, layout, ibShare); }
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
        if (Callbacks::any) npulab::not_modelled("A Matmul with a MatmulCallBackFunc");
        MatmulApiStaticTiling t = fixed(CONFIG);
        id = npulab::make("Matmul", A{}, B{}, C{}, Bias{}, t.cfg, t);
    }
    void Init(const TCubeTiling* tiling, TPipe* pipe = nullptr) {
        npulab::ask<int>(".init", *this, npulab::unless_null(tiling), npulab::unless_null(pipe ? pipe : GetTPipePtr()), GetSysWorkSpacePtr());
    }
    NPULAB_DECLARE(Matmul)
    NPULAB_DECLARE(MatmulClient)

private:
    static MatmulApiStaticTiling fixed(const MatmulApiStaticTiling& tiling) { return tiling; }
    static MatmulApiStaticTiling fixed(const MatmulConfig& config) { return {{}, config}; }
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
