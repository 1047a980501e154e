// half and bfloat16_t, in plain C++: not every compiler has 16-bit floats.
#pragma once
#include <cstdint>
#include <type_traits>

namespace npulab {
// Stores 16 bits, of which E are the exponent. Arithmetic goes by way of float.
template <int E> struct Float16 {
    static constexpr int M = 15 - E, BIAS = (1 << (E - 1)) - 1, INF = ((1 << E) - 1) << M;
    uint16_t bits;

    Float16() = default;
    template <class T, std::enable_if_t<std::is_arithmetic_v<T> || std::is_enum_v<T>, int> = 0>
    constexpr Float16(T value) : bits(nearest(static_cast<double>(value))) {}
    template <int F> constexpr Float16(Float16<F> other) : bits(nearest(float(other))) {}

    constexpr operator float() const {
        int magnitude = bits & 0x7FFF, exponent = magnitude >> M, fraction = magnitude & ((1 << M) - 1);
        if (magnitude > INF) return __builtin_nanf("");
        double unit = __builtin_bit_cast(double, uint64_t((exponent ? exponent : 1) - BIAS - M + 1023) << 52);
        float value = magnitude == INF ? __builtin_inff() : (exponent ? fraction + (1 << M) : fraction) * unit;
        return bits >> 15 ? -value : value;
    }
    constexpr float ToFloat() const { return *this; }
    constexpr Float16& operator+=(float other) { return *this = *this + other; }
    constexpr Float16& operator-=(float other) { return *this = *this - other; }
    constexpr Float16& operator*=(float other) { return *this = *this * other; }
    constexpr Float16& operator/=(float other) { return *this = *this / other; }

    static constexpr uint16_t nearest(double value) {  // ties go to even
        uint64_t all = __builtin_bit_cast(uint64_t, value), fraction = all << 12 >> 12 | 1ull << 52;
        int sign = all >> 63 << 15, exponent = int(all >> 52 & 0x7FF) - 1023 + BIAS;
        if (value != value) return sign | INF | 1 << (M - 1);
        if (exponent > 2 * BIAS) return sign | INF;
        int dropped = 52 - M + (exponent < 1 ? 1 - exponent : 0);
        if (dropped > 53) return sign;
        uint64_t kept = (fraction + (1ull << (dropped - 1)) - 1 + (fraction >> dropped & 1)) >> dropped;
        return sign | (((exponent < 1 ? 0 : exponent - 1) << M) + kept);  // a carry moves the exponent on
    }
};
}  // namespace npulab

using half = npulab::Float16<5>;
using bfloat16_t = npulab::Float16<8>;
