// The host's classes that find a Matmul's tiling. host.h includes this.
#pragma once

namespace matmul_tiling {
using platform_ascendc::PlatformAscendC;
using AscendC::CubeFormat, AscendC::DataType, AscendC::MatrixTraverse, AscendC::ScheduleType, AscendC::TPosition;
struct MatmulConfigParams {  // chooses among the vendor's templates, which are one here
    int32_t mmConfigType = 1;
    bool enableL1CacheUB = false;
    ScheduleType scheduleType = ScheduleType::INNER_PRODUCT;
    MatrixTraverse traverse = MatrixTraverse::NOSET;
    bool enVecND2NZ = false;
    MatmulConfigParams(int32_t = 1, bool = false, ScheduleType = {}, MatrixTraverse = {}, bool = false) {}
};
struct MatmulApiTilingBase : npulab::Object {
    int64_t GetTiling(TCubeTiling& tiling) { return npulab::ask<int64_t>("get_tiling", *this, npulab::result(tiling)); }
    NPULAB_DECLARE(MatmulApiTilingBase)
};
struct MatmulApiTiling : MatmulApiTilingBase {
    explicit MatmulApiTiling(const PlatformAscendC& = PlatformAscendC()) { id = npulab::make("MatmulApiTiling"); }
};
struct MultiCoreMatmulTiling : MatmulApiTilingBase {
    explicit MultiCoreMatmulTiling(const PlatformAscendC& = PlatformAscendC()) { id = npulab::make("MultiCoreMatmulTiling"); }
    NPULAB_DECLARE(MultiCoreMatmulTiling)
};
using BatchMatmulTiling = MatmulApiTiling;
}  // namespace matmul_tiling
