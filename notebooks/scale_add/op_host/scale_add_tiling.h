#pragma once
#include "register/tilingdata_base.h"

namespace optiling {
BEGIN_TILING_DATA_DEF(ScaleAddTiling)
    TILING_DATA_FIELD_DEF(uint32_t, total);       // all sizes are in elements
    TILING_DATA_FIELD_DEF(uint32_t, smallShare);  // a big core takes one 32 B block more
    TILING_DATA_FIELD_DEF(uint32_t, bigCores);
    TILING_DATA_FIELD_DEF(uint32_t, tile);
    TILING_DATA_FIELD_DEF(float, alpha);
END_TILING_DATA_DEF;
REGISTER_TILING_DATA_CLASS(ScaleAdd, ScaleAddTiling)
}
