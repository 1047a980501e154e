// How a call leaves C++. Its arguments lose their types here, and the simulator checks them.
#pragma once
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <type_traits>
#include <utility>

#include "half.h"

namespace AscendC {
struct int4b_t { uint8_t storage; };  // can be named, so that a template may test for it
}

namespace npulab {
template <bool condition> using If = std::enable_if_t<condition, int>;
template <class T> using Bare = std::remove_cv_t<std::remove_reference_t<T>>;

template <class T> constexpr const char* dtype() {
    constexpr const char* integers[2][4] = {{"uint8", "uint16", "uint32", "uint64"},
                                            {"int8", "int16", "int32", "int64"}};
    using U = Bare<T>;
    if constexpr (std::is_enum_v<U>) return dtype<std::underlying_type_t<U>>();
    else if constexpr (std::is_same_v<U, half>) return "float16";
    else if constexpr (std::is_same_v<U, bfloat16_t>) return "bfloat16";
    else if constexpr (std::is_same_v<U, AscendC::int4b_t>) return "int4";
    else if constexpr (std::is_floating_point_v<U>) return sizeof(U) == 4 ? "float32" : "float64";
    else if constexpr (std::is_integral_v<U>) return integers[std::is_signed_v<U>][__builtin_ctz(sizeof(U))];
    else return "struct";
}

struct Arg;
using Args = std::initializer_list<Arg>;
void put(const char* tag, Args fields);  // sends one tagged value; bridge.py reads the tags
template <class E> constexpr const char* enum_name(E) { return nullptr; }

// Any value. A class says how it travels in a method `send`.
struct Arg {
    enum Kind { Absent, Bool, Int, Unsigned, Real, Text, Enum, Type, Pointer, List, Class };
    Kind kind;
    int64_t whole = 0;
    double real = 0;
    const void* at = nullptr;
    void (*send)(const void*, int64_t) = nullptr;

    Arg(Kind kind, int64_t whole = 0, const void* at = nullptr) : kind(kind), whole(whole), at(at) {}
    Arg() : kind(List) {}
    Arg(Args list) : Arg(List, list.size(), list.begin()) {}
    Arg(const char* text) : Arg(Text, 0, text) {}
    Arg(std::nullptr_t) : kind(Pointer) {}
    template <int E> Arg(Float16<E> value) : kind(Real), real(value) {}
    template <class T, If<std::is_arithmetic_v<T> || std::is_enum_v<T>> = 0> Arg(T value) : kind(Int) {
        if constexpr (std::is_floating_point_v<T>) kind = Real, real = value;
        else whole = static_cast<int64_t>(value);
        if constexpr (std::is_same_v<T, int8_t>) whole &= 0xFF;  // the chip's 8-bit fields are unsigned
        else if constexpr (std::is_same_v<T, bool>) kind = Bool;
        else if constexpr (std::is_unsigned_v<T>) kind = Unsigned;
        else if constexpr (std::is_enum_v<T>) kind = (at = enum_name(value)) ? Enum : Int;
    }
    template <class T, class = decltype(&T::send)> Arg(const T& value) : Arg(Class, sizeof(T), &value) {
        send = [](const void* at, int64_t) { static_cast<const T*>(at)->send(); };
    }
    // An array, or a pointer: into GM, to an object such as `&pipe`, or to the two words of a mask.
    template <class P, If<std::is_pointer_v<Bare<P>> || std::is_array_v<Bare<P>>> = 0,
              class T = Bare<decltype(*(std::declval<P>() + 0))>, If<!std::is_same_v<T, char>> = 0>
    Arg(P&& pointer) : Arg(Pointer, 0, (const void*)pointer) {
        if constexpr (std::is_array_v<Bare<P>> || std::is_same_v<T, uint64_t>) {
            kind = Class, whole = (std::is_array_v<Bare<P>> ? sizeof(pointer) : 2 * sizeof(T));
            send = [](const void* at, int64_t size) { send_each(static_cast<const T*>(at), size / sizeof(T)); };
        } else if constexpr (std::is_class_v<T> && !std::is_convertible_v<T, float>) {
            if (pointer) *this = Arg(*pointer);
        }
    }
    template <class T> static void send_each(const T* items, size_t count);
};
void put_list(const void* items, size_t count, Arg (*item)(const void*, size_t));
template <class T> void Arg::send_each(const T* items, size_t count) {
    put_list(items, count, [](const void* at, size_t i) { return Arg(static_cast<const T*>(at)[i]); });
}
inline Arg absent() { return Arg(Arg::Absent); }
inline Arg pointer(const volatile void* at) { return Arg(Arg::Pointer, 0, (const void*)at); }
template <class T> Arg type() { return Arg(Arg::Type, 0, dtype<T>()); }

// An argument of a host helper, which may write its result there.
struct Ref {
    Arg value;
    const void* at = nullptr;
    const char* type = "";
    Ref(Args list) : value(list) {}
    template <class T> Ref(T&& given) : value(given), at(&given), type(dtype<T>()) {}
    void send() const { put("ref", {value, (uint64_t)at, type}); }
    Arg arg() const { return value.kind == Arg::Absent ? value : Arg(*this); }
};

enum Mode { Tell, Make, Ask };  // run on; run on, and number the result; wait for the result
struct Answer { int64_t whole; double real; };
Answer call(Mode mode, const char* name, Args templates, Args args);

inline void tell(const char* name, Args args) { call(Tell, name, {}, args); }
inline uint32_t make(const char* name, Args args) { return call(Make, name, {}, args).whole; }
template <class R> R ask(const char* name, Args templates, Args args) {
    Answer answer = call(Ask, name, templates, args);
    if constexpr (std::is_void_v<R>) return;
    else if constexpr (std::is_integral_v<R> || std::is_enum_v<R> || std::is_pointer_v<R>) return (R)answer.whole;
    else return R(answer.real);
}

// A queue, a pipe or the like. It lives in the simulator, and C++ holds its number.
struct Object {
    uint32_t id = 0;
    void send() const { put("object", {id}); }
};

// The arrays in parameter structs, which start from a braced list or from a pointer.
template <size_t N> struct Array {
    int64_t items[N] = {};
    constexpr Array() {}
    constexpr Array(std::initializer_list<int64_t> list) {
        for (size_t i = 0; i < N && i < list.size(); ++i) items[i] = list.begin()[i];
    }
    template <class T, size_t M> constexpr Array(const T (&list)[M]) {
        for (size_t i = 0; i < N && i < M; ++i) items[i] = list[i];
    }
    constexpr int64_t& operator[](size_t i) { return items[i]; }
    constexpr int64_t operator[](size_t i) const { return items[i]; }
    void send() const { Arg::send_each(items, N); }
};

// Launches

struct Core { int64_t block, blocks, sub_block, sub_blocks, is_cube, workspace; void* pipe; };
extern Core core;  // the one that is running

// Opens every kernel. A launch first calls the kernel once just to hear this.
bool describe(const char* name, const char* cores, const char* parameters);
void run_kernel(int64_t blocks, Args args, void (*body)(void*), void* closure);

template <class T> Arg if_pointer(const T& value) {
    if constexpr (std::is_pointer_v<T>) return pointer(value);
    else return Arg(nullptr);
}

// `kernel<<<blocks, ...>>>(args)` becomes `launch(a lambda that calls kernel, blocks, ...)(args)`.
template <class Kernel, class... Rest> auto launch(Kernel kernel, int64_t blocks, Rest...) {
    return [=](auto... args) {
        auto body = [&] { kernel(args...); };
        run_kernel(blocks, {if_pointer(args)...}, [](void* it) { (*(decltype(body)*)it)(); }, &body);
    };
}

// `ACLRT_LAUNCH_KERNEL(kernel)(blocks, stream, args)` knows no types, and passes a struct by pointer.
template <class T> Arg untyped(const T& value) {
    if constexpr (std::is_pointer_v<T>) return pointer(value);
    else return value;
}
template <class T> T typed(const Arg& arg) {
    if constexpr (std::is_pointer_v<T>) return (T)arg.at;
    else if constexpr (std::is_convertible_v<T, double>) return arg.kind == Arg::Real ? T(arg.real) : T(arg.whole);
    else if constexpr (std::is_enum_v<T>) return T(arg.whole);
    else return *static_cast<const T*>(arg.at);
}
template <class... T, size_t... I>
void launch_untyped(void (*kernel)(T...), int64_t blocks, Args args, std::index_sequence<I...>) {
    if (args.size() != sizeof...(T)) ask<void>("failed", {}, {"the launch has an argument for each parameter"});
    launch(kernel, blocks)(typed<Bare<T>>(args.begin()[I])...);
}
template <class... T> void launch_untyped(void (*kernel)(T...), int64_t blocks, Args args) {
    launch_untyped(kernel, blocks, args, std::index_sequence_for<T...>());
}
#define ACLRT_LAUNCH_KERNEL(kernel) \
    [](int64_t blocks, auto, auto... args) { return npulab_launch_##kernel(blocks, {npulab::untyped(args)...}), 0u; }

template <class T> struct Parameter {
    alignas(T) unsigned char bytes[sizeof(T)];
    void send() const {
        put("list", {(uint64_t)bytes, sizeof(T), std::is_pointer_v<T>, dtype<std::remove_pointer_t<T>>()});
    }
};

// Offers a kernel to Python, which fills in its arguments.
int offer(const char* name, void (*run)());
template <auto kernel, class... T> void launch_for_python(void (*)(T...)) {
    [](Parameter<Bare<T>>... each) {
        int64_t blocks = ask<int64_t>("arguments", {}, {each...});
        launch(kernel, blocks)(*reinterpret_cast<Bare<T>*>(each.bytes)...);
    }(Parameter<Bare<T>>{}...);
}
template <auto kernel> int offer(const char* name) {
    return offer(name, [] { launch_for_python<kernel>(kernel); });
}
}  // namespace npulab
