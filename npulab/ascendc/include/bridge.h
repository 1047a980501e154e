// How a call leaves C++: as JSON, where a list is a call too, such as ["HardEvent", 4].
#pragma once
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <type_traits>

using half = _Float16;
using bfloat16_t = __bf16;
namespace AscendC {
struct int4b_t { uint8_t storage; };  // a tensor holds two in a byte
}

namespace npulab {
enum Mode { Tell, Make, Ask };  // run on; run on, and number the result; wait for the result
constexpr uint64_t UNWRITTEN = 0x7FF57FA37FD97FC7;  // fills the host's new memory, as running/child.py knows
struct Answer { int64_t whole; double real; };
struct Core { int64_t running, block, blocks, sub_block, sub_blocks, is_cube, workspace, key; void* pipe; };

extern "C" {  // in runtime.cpp
extern Core npulab_core;
void npulab_begin(Mode mode, const char* what), npulab_open(const char* what), npulab_close();
void npulab_word(const char* json), npulab_text(const char* text), npulab_real(double value);
void npulab_whole(uint64_t value, bool is_signed), npulab_count(int operations);
void npulab_touch(const void* pointer, uint64_t size, bool writes);
const Answer* npulab_end();
}

template <bool condition> using If = std::enable_if_t<condition, int>;
template <class T> using Gm = __attribute__((address_space(1))) T;
template <class T> constexpr bool is_real = std::is_floating_point_v<T> || __is_same(T, half) || __is_same(T, bfloat16_t);
template <class T> constexpr int PACKED = __is_same(T, AscendC::int4b_t) ? 2 : 1;  // elements in a T
template <class E> constexpr const char* enum_name(E) { return nullptr; }

template <class T> constexpr const char* dtype() {
    constexpr const char* integers[2][4] = {{"uint8", "uint16", "uint32", "uint64"},
                                            {"int8", "int16", "int32", "int64"}};
    using U = std::remove_cv_t<T>;
    if constexpr (is_real<U> && sizeof(U) == 2) return __is_same(U, half) ? "float16" : "bfloat16";
    else if constexpr (is_real<U>) return sizeof(U) == 4 ? "float32" : "float64";
    else if constexpr (std::is_integral_v<U>) return integers[std::is_signed_v<U>][__builtin_ctz(sizeof(U))];
    else return __is_same(U, AscendC::int4b_t) ? "int4" : "struct";
}

// Any value. A class says how it travels in a method `send`.
template <class... T> void group(const char* what, const T&... values);
template <class T> void put(const T& value) {
    if constexpr (__is_same(T, bool)) npulab_word(value ? "true" : "false");
    else if constexpr (std::is_null_pointer_v<T>) npulab_word("null");
    else if constexpr (is_real<T>) npulab_real(sizeof(T) > 4 ? double(value) : double(float(value)));
    else if constexpr (std::is_integral_v<T>) npulab_whole(value, std::is_signed_v<T>);
    else if constexpr (std::is_enum_v<T>) enum_name(T()) ? group(enum_name(T()), int64_t(value)) : put(int64_t(value));
    else if constexpr (std::is_convertible_v<T, const char*>) npulab_text(value);
    else if constexpr (std::is_pointer_v<T> || std::is_array_v<T>) group("pointer", uint64_t(value));
    else value.send();
}
template <class... T> void group(const char* what, const T&... values) { npulab_open(what), (put(values), ...), npulab_close(); }

template <class T> struct Type { void send() const { group("type", dtype<T>()); } };
template <class T> struct Items {
    const T* first;
    size_t count;
    void send() const {
        npulab_open("list");
        for (size_t i = 0; i < count; ++i) put(first[i]);
        npulab_close();
    }
};
template <class T> Items<T> items(const T* first, size_t count) { return {first, count}; }

// Where Python writes a result, or a struct that it fills.
template <class T> struct Result {
    T& place;
    void send() const {
        if constexpr (std::is_class_v<T>) group("filled", uint64_t(&place), place);
        else group("result", uint64_t(&place), dtype<T>());
    }
};
template <class T> Result<T> result(T& place) { return {place}; }

template <class T> struct Optional {
    const T* value;
    void send() const { value ? put(*value) : put(nullptr); }
};
template <class T> Optional<T> unless_null(const T* value) { return {value}; }

// A struct refuses the fields that npulab does not model before its message begins.
template <class T> auto check(const T& value, int) -> decltype(value.check()) { value.check(); }
template <class T> void check(const T&, long) {}

template <class... T> const Answer* call(Mode mode, const char* what, const T&... values) {
    (npulab::check(values, 0), ...);
    return npulab_begin(mode, what), (put(values), ...), npulab_end();
}
template <class... T> void tell(const char* what, const T&... values) { call(Tell, what, values...); }
template <class... T> uint32_t make(const char* what, const T&... values) { return call(Make, what, values...)->whole; }
template <class R, class... T> R ask(const char* what, const T&... values) {
    const Answer* answer = call(Ask, what, values...);
    if constexpr (is_real<R>) return R(answer->real);
    else return R(answer->whole);
}
inline void not_modelled(const char* what) { ask<int>("not_modelled", what); }

struct Any {  // an argument of a function that npulab does not model
    Any() {}
    Any(std::initializer_list<Any>) {}
    template <class T> Any(const T&) {}
};

// A queue, a pipe or the like. It lives in the simulator, and C++ holds its number.
struct Object {
    uint32_t id = 0;
    void send() const { group("object", id); }
};

// `kernel<<<blocks, 0, stream>>>(args)` becomes `launch(a lambda that calls it, blocks, 0, stream)(args)`.
// What the host holds as plain pointers, the kernel gets as pointers to GM.
template <class T> T on_device(T value) { return value; }
template <class T> Gm<T>* on_device(T* pointer) { return (Gm<T>*)uint64_t(pointer); }
template <class Kernel, class Unused = int>
auto launch(Kernel kernel, int64_t blocks, Unused = {}, void* stream = nullptr) {
    return [=](auto... args) { tell("configure", blocks, uint64_t(stream)), kernel(on_device(args)...); };
}
// This form knows no types, and passes a struct by pointer.
template <class T> auto untyped(T value) {
    if constexpr (std::is_pointer_v<T>) return uint64_t(value);
    else return value;
}
template <class... T> uint32_t launch_by_name(const char* kernel, int64_t blocks, void* stream, T... args) {
    return tell("configure", blocks, uint64_t(stream)), ask<uint32_t>("launch_by_name", kernel, untyped(args)...);
}
#define NPULAB_ARGUMENTS(...) __VA_ARGS__)
#define ACLRT_LAUNCH_KERNEL(kernel) npulab::launch_by_name(#kernel, NPULAB_ARGUMENTS
}  // namespace npulab
