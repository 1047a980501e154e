// The child's end of the bridge. It and Python take turns, so a run never varies: the program goes
// on until it needs an answer, sends the calls that it has made as JSON, and waits for commands.
#include <execinfo.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/time.h>
#include <ucontext.h>
#include <unistd.h>

#include "bridge.h"

int64_t block_idx, block_num;

namespace npulab {
Core core;

namespace {
// child.py has the same numbers.
constexpr uint64_t GM_START = 1ull << 44, ARRAY_BITS = 36, ARRAYS = 1024, PAGE = 1 << 16;
enum Command : int64_t { START, ANSWER, POKE, PEEK, MAP };
constexpr size_t BATCH_BYTES = 1 << 16, STACK_BYTES = 8 << 20, SIGNAL_STACK_BYTES = 1 << 17;
constexpr int SPIN_SECONDS = 3, FRAMES = 24, PAGES = 16, SITES = 1 << 16;

// The channel

int channel() {
    static int fd = atoi(getenv("NPULAB_CHANNEL") ?: "-1");
    return fd;
}

template <class Transfer> void whole(Transfer transfer, const void* at, size_t size) {
    for (char* next = (char*)at; size;) {
        ssize_t done = transfer(channel(), next, size);
        if (done <= 0) _exit(99);  // Python has gone
        next += done, size -= done;
    }
}

char* batch;  // its first 8 bytes are for its length
size_t used = 8, room;

void emit(const char* text, size_t size) {
    if (used + size > room) batch = (char*)realloc(batch, room = 2 * (used + size));
    memcpy(batch + used, text, size);
    used += size;
}
void emit(const char* text) { emit(text, strlen(text)); }
void comma() { if (used > 8 && batch[used - 1] != '[') emit(",", 1); }
void open_list() { comma(), emit("[", 1); }

void emit_text(const char* text, size_t size) {
    comma(), emit("\"", 1);
    for (size_t i = 0; i < size; ++i) {
        char escaped[8];
        if ((unsigned char)text[i] >= 32 && text[i] != '"' && text[i] != '\\') emit(text + i, 1);
        else emit(escaped, sprintf(escaped, "\\u%04x", text[i]));
    }
    emit("\"", 1);
}

void emit_number(uint64_t magnitude, bool negative = false) {
    char digits[24], *first = digits + 24;
    do *--first = '0' + magnitude % 10; while (magnitude /= 10);
    if (negative) *--first = '-';
    comma(), emit(first, digits + 24 - first);
}

void flush() {
    if (!batch) emit("", 0);
    *(uint64_t*)batch = used - 8;
    whole(write, batch, used);
    used = 8;
}

// GM. A kernel's plain pointers point at nothing, until a fault fetches the page from Python.

struct Page { char* at; char clean[PAGE]; } pages[PAGES];
int page_count;
bool handed_over[ARRAYS];  // an instruction has been given the array, and so may change it

bool in_gm(const void* at) { return ((uint64_t)at - GM_START) >> ARRAY_BITS < ARRAYS; }
bool& handed(const void* at) { return handed_over[((uint64_t)at - GM_START) >> ARRAY_BITS]; }

void emit_arg(const Arg& arg) {
    char text[32];
    switch (arg.kind) {
        case Arg::Absent: break;
        case Arg::Bool: comma(), emit(arg.whole ? "true" : "false"); break;
        case Arg::Int: emit_number(arg.whole < 0 ? -(uint64_t)arg.whole : arg.whole, arg.whole < 0); break;
        case Arg::Unsigned: emit_number(arg.whole); break;
        case Arg::Real:
            if (arg.real - arg.real == 0) sprintf(text, "%.17e", arg.real);
            else strcpy(text, arg.real > 0 ? "Infinity" : arg.real < 0 ? "-Infinity" : "NaN");
            comma(), emit(text);
            break;
        case Arg::Text: emit_text((const char*)arg.at ?: "", strlen((const char*)arg.at ?: "")); break;
        case Arg::Enum: put("enum", {(const char*)arg.at, arg.whole}); break;
        case Arg::Type: put("type", {(const char*)arg.at}); break;
        case Arg::Pointer:
            if (in_gm(arg.at)) handed(arg.at) = true;
            put("pointer", {(uint64_t)arg.at});
            break;
        case Arg::List: put_list(arg.at, arg.whole, [](const void* at, size_t i) { return ((Arg*)at)[i]; }); break;
        case Arg::Class: arg.send(arg.at, arg.whole); break;
    }
}

void write_back() {
    for (Page* page = pages; page < pages + page_count; ++page) {
        if (!memcmp(page->at, page->clean, PAGE)) continue;
        for (size_t start = 0, stop; start < PAGE; start = stop + 1) {
            for (stop = start; stop < PAGE && page->at[stop] != page->clean[stop];) ++stop;
            if (stop == start) continue;
            open_list(), emit_arg("store"), emit_number((uint64_t)page->at + start);
            for (size_t i = start; i < stop; ++i) emit_number((unsigned char)page->at[i]);
            emit("]");
        }
        memcpy(page->clean, page->at, PAGE);
    }
}

void drop_pages(bool all) {
    for (int i = page_count; i--;) {
        if (!all && !handed(pages[i].at)) continue;
        munmap(pages[i].at, PAGE);
        if (i != --page_count) pages[i] = pages[page_count];
    }
}

// Cores. Each has a stack of its own, so that one can wait in the middle of its kernel.

struct Context { ucontext_t saved; char* stack; Core core; uint32_t objects; Answer answer; };
Context host, **slots, *running = &host;
int64_t slot_count;
void (*kernel_body)(void*);
void* kernel_closure;
volatile sig_atomic_t idle_seconds;

void use_signal_stack(char* at) {
    stack_t stack = {at, 0, SIGNAL_STACK_BYTES};
    sigaltstack(&stack, nullptr);
}

void resume(Context* context) {
    static Context* last;
    if (context != last) drop_pages(false), use_signal_stack(context->stack + STACK_BYTES);
    last = running = context, core = context->core, block_idx = core.block, block_num = core.blocks;
    swapcontext(&host.saved, &context->saved);
    context->core = core;
    running = &host;
}

Answer wait_for_python();

void run_core() {
    kernel_body(kernel_closure);
    write_back();
    open_list(), emit("\"end\"]");
    wait_for_python();
}

void start(int64_t slot, const Core& which) {
    if (slot == slot_count) {
        slots = (Context**)realloc(slots, ++slot_count * sizeof(Context*));
        slots[slot] = (Context*)calloc(1, sizeof(Context));
        slots[slot]->stack = (char*)mmap(nullptr, STACK_BYTES + SIGNAL_STACK_BYTES, PROT_READ | PROT_WRITE,
                                         MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
        mprotect(slots[slot]->stack, PAGE, PROT_NONE);
    }
    Context* context = slots[slot];
    context->core = which, context->objects = 0;
    getcontext(&context->saved);
    context->saved.uc_stack = {context->stack, 0, STACK_BYTES};
    makecontext(&context->saved, run_core, 0);
    resume(context);
}

// Sends the batch, and obeys commands until one of them is this context's answer.
Answer wait_for_python() {
    if (Context* self = running; self != &host) {
        flush();
        swapcontext(&self->saved, &host.saved);
        return self->answer;
    }
    fflush(nullptr), flush();
    for (;;) {
        struct { Command command; int64_t slot; union { Core core; Answer answer; struct { char* at; size_t size; }; }; } order;
        whole(read, &order, sizeof order);
        if (order.command == START) start(order.slot, order.core);
        else if (order.command == POKE) whole(read, order.at, order.size);
        else if (order.command == PEEK) whole(write, order.at, order.size);
        else if (order.command == MAP) {
            if (page_count == PAGES) drop_pages(true);
            Page& page = pages[page_count++];
            page.at = (char*)mmap(order.at, PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0);
            whole(read, page.at, order.size);
            memcpy(page.clean, page.at, PAGE);
        } else if (order.slot < 0) return order.answer;
        else slots[order.slot]->answer = order.answer, resume(slots[order.slot]);
    }
}

void emit_frames(void* const* frames, int count) {
    open_list();
    for (int i = 0; i < count; ++i) emit_number((uint64_t)frames[i]);
    emit("]");
}

// A fault in GM is a plain read or write. Any other signal ends the program.
void on_signal(int signal, siginfo_t* info, void*) {
    if (signal == SIGVTALRM && (running == &host || ++idle_seconds <= SPIN_SECONDS)) return;
    void* frames[FRAMES];
    int count = backtrace(frames, FRAMES);
    frames[2] = (char*)frames[2] + 1;  // the interrupted instruction, made to look like a return address
    bool fetch = signal == SIGSEGV && in_gm(info->si_addr) && running != &host;
    write_back();
    open_list(), emit_arg(fetch ? "fetch" : "crash"), emit_frames(frames, count);
    emit_number(signal), emit_number((uint64_t)info->si_addr), emit("]");
    if (fetch) return (void)wait_for_python();
    if (running == &host) fflush(nullptr);
    flush();
    _exit(128 + signal);
}

// The number of the calls that lead here. The first time, Python is told what they are.
uint64_t site_of(void** frame, Mode mode, const char* name, Args templates) {
    static struct { uint64_t hash, number; } known[SITES];
    static uint64_t count;
    void *frames[FRAMES], *top = running == &host ? (void*)environ : running->stack + STACK_BYTES;
    uint64_t hash = (uint64_t)name, depth = 0;
    for (; depth < FRAMES; frame = (void**)frame[0]) {
        hash = (hash ^ (uint64_t)(frames[depth++] = frame[1])) * 0x9E3779B97F4A7C15;
        hash ^= hash >> 29;
        if (frame[0] <= frame || frame[0] >= top) break;
    }
    auto& entry = known[hash % SITES];
    if (entry.hash != hash) {
        entry = {hash, count++};
        open_list(), emit_arg("site"), emit_frames(frames, depth), emit_number(mode), emit_arg(name);
        emit_arg(Arg(templates)), emit("]");
    }
    return entry.number;
}

const char* const* described;
struct Offer { const char* name; void (*run)(); Offer* next; }* offers;
}  // namespace

void put(const char* tag, Args fields) {
    open_list(), emit_arg(tag);
    for (const Arg& field : fields) emit_arg(field);
    emit("]", 1);
}

void put_list(const void* items, size_t count, Arg (*item)(const void*, size_t)) {
    open_list(), emit_arg("list");
    for (size_t i = 0; i < count; ++i) emit_arg(item(items, i));
    emit("]", 1);
}

Answer call(Mode mode, const char* name, Args templates, Args args) {
    for (const Arg& arg : args)  // a struct that lies in GM has to be here before the message begins
        if (arg.kind == Arg::Class && in_gm(arg.at)) ((volatile char*)arg.at)[0], ((volatile char*)arg.at)[arg.whole - 1];
    write_back();
    uint64_t site = site_of((void**)__builtin_frame_address(0), mode, name, templates);
    open_list(), emit_number(site);
    for (const Arg& arg : args) emit_arg(arg);
    emit("]", 1);
    drop_pages(false);
    idle_seconds = 0;
    Answer answer = {};
    if (mode == Ask || running == &host || used > BATCH_BYTES) answer = wait_for_python();
    return mode == Make ? Answer{++running->objects, 0} : answer;
}

bool describe(const char* name, const char* cores, const char* parameters) {
    static const char* description[3];
    if (running != &host) return false;
    if (!kernel_body) tell("unlaunched", {name});
    description[0] = name, description[1] = cores, description[2] = parameters, described = description;
    return true;
}

void run_kernel(int64_t blocks, Args args, void (*body)(void*), void* closure) {
    static const char* const unknown[3] = {"", "", ""};
    kernel_body = body, kernel_closure = closure, described = unknown;
    body(closure);
    // What a kernel prints joins its calls, so that it shows when the simulator gets there.
    static FILE* in_order = fopencookie(nullptr, "w", {nullptr, [](void*, const char* text, size_t size) {
        open_list(), emit_arg("print"), emit_text(text, size), emit("]");
        if (used > BATCH_BYTES) write_back(), wait_for_python();
        return (ssize_t)size;
    }, nullptr, nullptr});
    setvbuf(in_order, nullptr, _IONBF, 0);
    FILE* direct = stdout;
    itimerval every_second = {{1, 0}, {1, 0}}, never = {};
    stdout = in_order, setitimer(ITIMER_VIRTUAL, &every_second, nullptr);
    // Passing the pointers on hands no array over, so they go as numbers.
    struct Addresses {
        Args args;
        void send() const {
            put_list(args.begin(), args.size(), [](const void* at, size_t i) { return Arg((uint64_t)((Arg*)at)[i].at); });
        }
    };
    tell("launch", {described[0], described[1], described[2], blocks, Addresses{args}});
    stdout = direct, setitimer(ITIMER_VIRTUAL, &never, nullptr);
    kernel_body = nullptr;
    drop_pages(true);
    memset(handed_over, 0, sizeof handed_over);
}

int offer(const char* name, void (*run)()) {
    offers = &(*(Offer*)malloc(sizeof(Offer)) = {name, run, offers});
    return 0;
}

namespace {
__attribute__((constructor(101))) void before_the_program() {
    static char signal_stack[SIGNAL_STACK_BYTES];
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    setvbuf(stdout, nullptr, _IOLBF, 0);
    use_signal_stack(signal_stack);
    struct sigaction action = {};
    action.sa_sigaction = on_signal, action.sa_flags = SA_SIGINFO | SA_ONSTACK | SA_RESTART;
    for (int signal : {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP, SIGABRT, SIGVTALRM}) sigaction(signal, &action, nullptr);
}

// This file is linked last, so the program's own globals are ready by now.
const int served = [] {
    const char* wanted = getenv("NPULAB_ENTRY");
    for (Offer* each = offers; wanted && each; each = each->next)
        if (!strcmp(each->name, wanted)) each->run(), fflush(nullptr), _exit(0);
    if (wanted) tell("no_entry", {wanted});
    return 0;
}();
}  // namespace
}  // namespace npulab

__attribute__((weak)) int main() { npulab::tell("no_entry", {"main"}); }
