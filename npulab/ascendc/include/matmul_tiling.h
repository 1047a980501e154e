// The host's classes that find a Matmul's tiling. host.h includes this.
#pragma once

namespace matmul_tiling {
using platform_ascendc::PlatformAscendC;
using AscendC::CubeFormat, AscendC::DataType, AscendC::MatrixTraverse, AscendC::ScheduleType, AscendC::TPosition;
using AscendC::MatmulConfigParams;
struct PlatformInfo {
    platform_ascendc::SocVersion socVersion;
    uint64_t l1Size = 0, l0CSize = 0, ubSize = 0, l0ASize = 0, l0BSize = 0;
};
struct MatmulApiTilingBase : npulab::Object {
    int64_t GetTiling(TCubeTiling& tiling) { return npulab::ask<int64_t>("get_tiling", *this, npulab::result(tiling)); }
    NPULAB_DECLARE(MatmulApiTilingBase)
    void take(const PlatformInfo& chip) {
        npulab::tell(".limit", *this, chip.l1Size, chip.l0CSize, chip.ubSize, -1, chip.l0ASize, chip.l0BSize);
    }
};
struct MatmulApiTiling : MatmulApiTilingBase {
    explicit MatmulApiTiling(const PlatformAscendC& = PlatformAscendC()) { id = npulab::make("MatmulApiTiling"); }
    explicit MatmulApiTiling(const PlatformInfo& chip) : MatmulApiTiling() { take(chip); }
};
struct MultiCoreMatmulTiling : MatmulApiTilingBase {
    explicit MultiCoreMatmulTiling(const PlatformAscendC& = PlatformAscendC()) { id = npulab::make("MultiCoreMatmulTiling"); }
    explicit MultiCoreMatmulTiling(const PlatformInfo& chip) : MultiCoreMatmulTiling() { take(chip); }
    NPULAB_DECLARE(MultiCoreMatmulTiling)
};
using BatchMatmulTiling = MatmulApiTiling;
}  // namespace matmul_tiling
