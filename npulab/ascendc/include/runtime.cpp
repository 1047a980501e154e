// What every program is linked with: its channel to Python, and the calls that instrument.py adds.
// A process is the program's host side, or one core. Its messages are marked lines amid its output,
// and it has a pipe for commands and one for its memory. running/child.py has the same numbers.
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#ifdef _WIN32
#include <windows.h>
#else
#include <sys/mman.h>
#endif

#include "bridge.h"

using namespace npulab;
int64_t block_idx, block_num;
uint64_t npulab_key;
extern "C" int (*const npulab_entries[])(int, char**);  // main, an operator's plan, and the kernels

namespace {
enum Command : int64_t { ANSWER, POKE, PEEK };
enum Watch : uint64_t { WRITES, ALL, FRESH };
constexpr uint64_t GM_START = 1ull << 52;
constexpr int MOST_DEPTH = 250, SENT_DEPTH = 24, STEPS_PER_TICK = 1 << 20, MOST_LOCALS = 1 << 16;
struct Range { uint64_t start, stop; Watch watch; };

// A file that Python maps too, so that it knows the line and the last calls however the process ends.
struct Shared {
    int32_t signal, depth, pending_bytes, watched_count, sites[256];
    Range watched[256];  // host memory that a queued copy still uses, or that is new or freed
    char pending[1 << 13];
}* shared;

int commands, messages, peeks;
Mode mode;
uint64_t operations, steps, objects, stack_top;
// The host's threads take turns at the channel, and only the first keeps track of its line.
bool channel_is_taken;
thread_local bool is_first_thread, has_channel, keeps_channel;
thread_local Answer answer;

template <class Transfer> void whole(Transfer transfer, int file, const void* at, size_t size) {
    for (char* next = (char*)at; size;) {
        long done = transfer(file, next, size < 1 << 30 ? size : 1 << 30);
        if (done <= 0) shared->signal = SIGSEGV, _exit(1);  // Python has gone, or the memory is not there
        next += done, size -= done;
    }
}

void flush() { whole(write, messages, shared->pending, shared->pending_bytes), shared->pending_bytes = 0; }

void emit(char letter) {
    if (shared->pending_bytes == sizeof shared->pending) flush();
    shared->pending[shared->pending_bytes++] = letter;
}
void emit(const char* text) { while (*text) emit(*text++); }
void emit_digits(uint64_t value) {
    if (value > 9) emit_digits(value / 10);
    emit('0' + value % 10);
}

// Sends what is pending, and obeys Python until it gives an answer or a core to run.
uint64_t await_python() {
    for (flush();;) {
        struct { Command command; union { Answer answer; struct { char* at; size_t size; }; }; } order;
        whole(read, commands, &order, sizeof order);
        if (order.command == POKE) whole(read, commands, order.at, order.size);
        else if (order.command == PEEK) whole(write, peeks, order.at, order.size);
        else return (answer = order.answer).whole;
    }
}

[[noreturn]] void fault(const char* kind) { ask<int>("fault", kind), _exit(1); }

// The objects on a core's stack that a pointer may reach, and how many each caller had.
Range locals[MOST_LOCALS];
int local_count, locals_before[MOST_DEPTH + 1];

// Rounds to a float of 16 bits, of which E are the exponent. Ties go to even.
template <class T, int E> T nearest(double value) {
    constexpr int M = 15 - E, BIAS = (1 << (E - 1)) - 1, INF = ((1 << E) - 1) << M;
    uint64_t all = __builtin_bit_cast(uint64_t, value), fraction = all << 12 >> 12 | 1ull << 52;
    int exponent = int(all >> 52 & 0x7FF) - 1023 + BIAS, dropped = 52 - M + (exponent < 1 ? 1 - exponent : 0);
    uint16_t bits = all >> 63 << 15;
    if (exponent > 2 * BIAS) bits |= INF | (value != value) << (M - 1);
    else if (dropped <= 53) {
        uint64_t kept = (fraction + (1ull << (dropped - 1)) - 1 + (fraction >> dropped & 1)) >> dropped;
        bits |= ((exponent < 1 ? 0 : exponent - 1) << M) + kept;  // a carry moves the exponent on
    }
    return __builtin_bit_cast(T, bits);
}
}  // namespace

extern "C" {
Core npulab::npulab_core;
alignas(64) char npulab_scratch[256];

// Messages

void npulab::npulab_word(const char* json) { emit(','), emit(json); }
void npulab::npulab_whole(uint64_t value, bool is_signed) {
    bool negative = is_signed && int64_t(value) < 0;
    emit(negative ? ",-" : ","), emit_digits(negative ? -value : value);
}
void npulab::npulab_real(double value) {
    char text[32];
    snprintf(text, sizeof text, "%.17e", value);
    npulab_word(value - value == 0 ? text : value > 0 ? "Infinity" : value < 0 ? "-Infinity" : "NaN");
}
void npulab::npulab_text(const char* text) {
    for (emit(",\""); text && *text; ++text) {
        if (uint8_t(*text) >= 32 && *text != '"' && *text != '\\') emit(*text);
        else emit("\\u00"), emit('0' + *text / 16), emit("0123456789abcdef"[*text % 16]);
    }
    emit('"');
}
void npulab::npulab_open(const char* what) { emit(",[\""), emit(what), emit('"'); }
void npulab::npulab_close() { emit(']'); }

// A message starts with the sites of the calls that lead to it, and the arithmetic since the last.
void npulab::npulab_begin(Mode given, const char* what) {
    while (!has_channel && __atomic_test_and_set(&channel_is_taken, __ATOMIC_ACQUIRE)) usleep(50);
    has_channel = true, keeps_channel = !strcmp(what, "configure") || !strcmp(what, "parameter");  // until the launch
    emit('\0'), emit("npulab[\"");
    for (int depth = shared->depth; depth > 0 && depth > shared->depth - SENT_DEPTH; --depth)
        emit_digits(shared->sites[depth]), emit(' ');
    emit('"'), put(operations), put(int(mode = given)), npulab_text(what);
    operations = steps = 0;
}
const Answer* npulab::npulab_end() {
    emit("]\n");
    if (mode == Ask || !npulab_core.running) await_python();
    if (mode == Make) answer.whole = ++objects;
    if (!keeps_channel) has_channel = false, __atomic_clear(&channel_is_taken, __ATOMIC_RELEASE);
    return &answer;
}
void npulab::npulab_count(int count) { operations += count; }

// Lines

int npulab_enter() {
    if (!is_first_thread) return 0;
    if (shared->depth == MOST_DEPTH) npulab_core.running ? fault("recursion") : void(--shared->depth);
    locals_before[shared->depth + 1] = local_count;
    return shared->sites[shared->depth + 1] = 0, ++shared->depth;
}
void npulab_at(int depth, int site, int count) {
    if (!depth) return;
    shared->depth = depth, shared->sites[depth] = site, operations += count;
    if (++steps == STEPS_PER_TICK) ask<int>("tick");  // so that Python can end a loop
}
void npulab_leave(int depth) { if (depth) shared->depth = depth - 1, local_count = locals_before[depth]; }
void npulab_trap(uint8_t check) { fault(check == 3 ? "division" : check == 18 ? "index" : "return"); }
void npulab_absent(const char* name) { ask<int>("absent", name); }
void npulab_cut(int64_t value, int bits, bool is_signed) { tell("cut", value, bits, is_signed); }

// Memory

void npulab_local(char* at, uint64_t size) {
    if (npulab_core.running && local_count < MOST_LOCALS) locals[local_count++] = {uint64_t(at), uint64_t(at) + size};
}
void npulab::npulab_touch(const void* pointer, uint64_t size, bool writes) {  // by the host
    if (npulab_core.running || !size) return;
    uint64_t at = uint64_t(pointer);
    bool suspect = at / GM_START == 1;
    for (Range* each = shared->watched; each < shared->watched + shared->watched_count; ++each)
        if (at < each->stop && at + size > each->start)
            suspect |= each->watch == FRESH ? !writes && *(uint64_t*)(at & ~7ull) == UNWRITTEN : writes || each->watch == ALL;
    if (suspect) tell("touch", at, size, writes);
}
void npulab_reach(char* pointer, uint64_t size, bool writes) {  // by a function that a core may run
    if (!npulab_core.running) return npulab_touch(pointer, size, writes);
    uint64_t at = uint64_t(pointer), here = uint64_t(__builtin_frame_address(0));
    if (at / GM_START == 1) fault("space");
    if (at > stack_top + (1 << 16) || at < here - (1 << 16)) return;
    for (Range* each = locals + local_count; each-- > locals;)
        if (at >= each->start && at + size <= each->stop) return;
    fault("local");
}
// Memory spaces are numbered as in language.h. The simulator sees up to 8 bytes at a time.
void npulab_move(char* to, int to_space, char* from, int from_space, uint64_t size) {
    bool stores = npulab_core.running && to_space, loads = npulab_core.running && from_space;
    npulab_touch(to, size, true), npulab_touch(from, size, false);
    for (uint64_t done = 0, piece = 8; done < size; done += piece) {
        while (piece > size - done || (size > 8 && uint64_t(loads ? from : to) % piece)) piece /= 2;
        uint64_t value = 0;
        if (loads) value = ask<uint64_t>("load", from_space, uint64_t(from + done), piece);
        else memcpy(&value, from + done, piece);
        if (stores) tell("store", to_space, uint64_t(to + done), piece, value);
        else memcpy(to + done, &value, piece);
    }
}

// Launches. On the host a kernel hands its parameters over, and on a core it fetches them.

void npulab_parameter(char* at, uint64_t size) {
    if (npulab_core.running) whole(read, commands, at, size), npulab_local(at, size);
    else tell("parameter", uint64_t(at), size);
}
void npulab_launch(int entry) { tell("launch", entry); }

// The compiler's own library has these too, but takes half a minute to build.
half __truncdfhf2(double value) { return nearest<half, 5>(value); }
half __truncsfhf2(float value) { return nearest<half, 5>(value); }
bfloat16_t __truncdfbf2(double value) { return nearest<bfloat16_t, 8>(value); }
bfloat16_t __truncsfbf2(float value) { return nearest<bfloat16_t, 8>(value); }
float __extendhfsf2(half value) {
    uint32_t bits = __builtin_bit_cast(uint16_t, value), shifted = (bits & 0x7FFF) << 13;
    float size = shifted >> 23 == 31 ? __builtin_bit_cast(float, shifted | 0x7F800000) : __builtin_bit_cast(float, shifted) * 0x1p112f;
    return bits >> 15 ? -size : size;
}
}

namespace {
void open_channel() {
    int file = open(getenv("NPULAB_SHARED"), O_RDWR);
    commands = atoi(getenv("NPULAB_COMMANDS")), peeks = atoi(getenv("NPULAB_PEEKS"));
#ifdef _WIN32
    _setmode(0, O_BINARY), _setmode(1, O_BINARY), _setmode(2, O_BINARY);
    commands = _open_osfhandle(commands, O_BINARY), peeks = _open_osfhandle(peeks, O_BINARY);
    SetErrorMode(SEM_NOGPFAULTERRORBOX);
    HANDLE mapping = CreateFileMappingA((HANDLE)_get_osfhandle(file), nullptr, PAGE_READWRITE, 0, 0, nullptr);
    shared = (Shared*)MapViewOfFile(mapping, FILE_MAP_WRITE, 0, 0, 0);
#else
    shared = (Shared*)mmap(nullptr, sizeof(Shared), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
#endif
}

// This runs before the program's own globals are made. A core never gets to them.
__attribute__((constructor(101))) void start() {
    if (!getenv("NPULAB_SHARED")) fputs("This program runs only under npulab.\n", stderr), _exit(2);
    open_channel(), messages = dup(1), is_first_thread = true;
    setvbuf(stdout, nullptr, _IONBF, 0), setvbuf(stderr, nullptr, _IONBF, 0);
    signal(SIGINT, SIG_IGN);  // Python ends the process
    for (int each : {SIGSEGV, SIGFPE, SIGILL, SIGABRT}) signal(each, [](int which) { shared->signal = which, _exit(1); });
    if (strcmp(getenv("NPULAB_ROLE"), "core")) return;
    for (stack_top = uint64_t(__builtin_frame_address(0));; objects = local_count = 0) {
        uint64_t entry = await_python();
        whole(read, commands, &npulab_core, sizeof npulab_core);
        block_idx = npulab_core.block / npulab_core.sub_blocks, block_num = npulab_core.blocks;
        npulab_key = npulab_core.key;
        npulab_entries[entry](0, nullptr);
        tell("end");
    }
}
}  // namespace

int main(int count, char** words) { return npulab_entries[!strcmp(getenv("NPULAB_ROLE"), "plan")](count, words); }
