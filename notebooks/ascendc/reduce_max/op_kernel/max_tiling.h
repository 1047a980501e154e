// What the host of ReduceMax tells its kernel. Both sides include this file.
#pragma once
#include <cstdint>

constexpr uint32_t TILE_BYTES = 64 * 1024;

struct MaxTiling {
    uint32_t outer, length, inner;
    uint32_t strip;  // columns that a tile holds
};
