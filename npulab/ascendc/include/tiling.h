// Tiling data and tiling keys, which both sides of an operator name.
#pragma once
#include "matmul.h"

// What steers the vendor's build stays in the preprocessed text, where Unit.noted finds it.
#define NPULAB_TEXT(...) #__VA_ARGS__
#define NPULAB_NOTE(kind, ...) static_assert(true, NPULAB_TEXT(npulab kind __VA_ARGS__));

// Each field tells Python, which declares the same struct for the kernel.
#define NPULAB_FIELD(type, name, count) \
    static inline int npulab_##name = npulab::ask<int>("field", npulab_struct, #type, #name, count);
#define BEGIN_TILING_DATA_DEF(name) \
    struct name : npulab::TilingData<name> { static constexpr const char* npulab_struct = #name;
#define TILING_DATA_FIELD_DEF_STRUCT(type, name) NPULAB_FIELD(type, name, 0) type name{};
#define TILING_DATA_FIELD_DEF(type, name) TILING_DATA_FIELD_DEF_STRUCT(type, name) \
    void set_##name(type value) { this->name = value; } type get_##name() const { return name; }
#define TILING_DATA_FIELD_DEF_ARR(type, count, name) NPULAB_FIELD(type, name, count) \
    type name[count]{}; type* get_##name() { return name; } \
    void set_##name(const type* npulab_all) { __builtin_memcpy(name, npulab_all, sizeof name); }
#define END_TILING_DATA_DEF };
#define REGISTER_TILING_DATA_CLASS(key, name) NPULAB_NOTE(class, key name)
#define REGISTER_TILING_DEFAULT(...) NPULAB_NOTE(default, __VA_ARGS__)
#define REGISTER_TILING_FOR_TILINGKEY(...)  // such a kernel names the struct when it reads it
#define REGISTER_NONE_TILING

#define GET_TILING_DATA_WITH_STRUCT(type, name, from) type name; \
    npulab::tell("tiling_data", uint64_t(from), sizeof name), npulab::load(&name, from, sizeof name);
#define GET_TILING_DATA(name, from) GET_TILING_DATA_WITH_STRUCT(NPULAB_TILING, name, from)
#define GET_TILING_DATA_MEMBER(type, member, name, from) \
    GET_TILING_DATA_WITH_STRUCT(decltype(type::member), name, from + offsetof(type, member))

// An operator's kernel is compiled for one key, with a macro of this name.
extern uint64_t npulab_key;
#define TILING_KEY_VAR npulab_key
#define TILING_KEY_IS(key) (npulab_key == (key))
#define KERNEL_TASK_TYPE(key, type) if (TILING_KEY_IS(key)) npulab_kernel_type(type, true);

// host/keys.py reads these two lists.
#define ASCENDC_TPL_ARGS_DECL(name, ...) NPULAB_NOTE(arguments, __VA_ARGS__) \
    constexpr const char* npulab_arguments = NPULAB_TEXT(__VA_ARGS__)
#define ASCENDC_TPL_SEL(...) NPULAB_NOTE(selections, __VA_ARGS__)
#define GET_TPL_TILING_KEY(...) npulab::template_key(npulab_arguments, __VA_ARGS__)
#define ASCENDC_TPL_SEL_PARAM(context, ...) context->SetTilingKey(GET_TPL_TILING_KEY(__VA_ARGS__))
