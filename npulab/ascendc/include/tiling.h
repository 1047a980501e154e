// Tiling data and tiling keys, which both sides of an operator name.
#pragma once
#include "matmul.h"

#define BEGIN_TILING_DATA_DEF(name) struct name : npulab::TilingData<name> {
#define TILING_DATA_FIELD_DEF(type, name) \
    type name{}; void set_##name(type value) { this->name = value; } type get_##name() const { return name; }
#define TILING_DATA_FIELD_DEF_ARR(type, count, name) \
    type name[count]{}; void set_##name(const type* values) { __builtin_memcpy(name, values, sizeof name); } type* get_##name() { return name; }
#define TILING_DATA_FIELD_DEF_STRUCT(type, name) type name{};
#define END_TILING_DATA_DEF }
#define REGISTER_TILING_DATA_CLASS(...)

// The kernel side of an operator project. operators.py defines NPULAB_TILING and NPULAB_TILING_KEY.
#define REGISTER_TILING_DEFAULT(...)
#define GET_TILING_DATA_WITH_STRUCT(type, name, from) type name; npulab::load(&name, from, sizeof name)
#define GET_TILING_DATA(name, from) GET_TILING_DATA_WITH_STRUCT(NPULAB_TILING, name, from)
#define TILING_KEY_IS(key) (NPULAB_TILING_KEY == (key))
#define TILING_KEY_VAR NPULAB_TILING_KEY
#define ASCENDC_TPL_ARGS_DECL(...)
#define ASCENDC_TPL_SEL(...)
