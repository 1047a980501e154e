// What the five programs share on the host: a stream, arrays on the device, and a verdict.
#pragma once
#include <cmath>
#include <cstdio>
#include <vector>

#include "acl/acl.h"

struct Session {
    aclrtStream stream = nullptr;
    Session() {
        aclInit(nullptr);
        aclrtSetDevice(0);
        aclrtCreateStream(&stream);
    }
    ~Session() {
        aclrtDestroyStream(stream);
        aclrtResetDevice(0);
        aclFinalize();
    }
};

// The same elements on the host and on the device.
template <typename T> struct Array {
    std::vector<T> host;
    uint8_t* device = nullptr;

    template <typename Rule> Array(size_t count, Rule rule) : host(count) {
        for (size_t i = 0; i < count; i++) host[i] = rule(i);
        aclrtMalloc((void**)&device, Bytes(), ACL_MEM_MALLOC_HUGE_FIRST);
        aclrtMemcpy(device, Bytes(), host.data(), Bytes(), ACL_MEMCPY_HOST_TO_DEVICE);
    }
    explicit Array(size_t count) : Array(count, [](size_t) { return 0.0f; }) {}
    Array(const Array&) = delete;
    ~Array() { aclrtFree(device); }
    size_t Bytes() const { return host.size() * sizeof(T); }
};

// Waits for the stream, fetches the result, and returns main's exit status.
template <typename T, typename Rule> int Verify(Session& session, Array<T>& result, Rule expected, double tolerance) {
    aclrtSynchronizeStream(session.stream);
    aclrtMemcpy(result.host.data(), result.Bytes(), result.device, result.Bytes(), ACL_MEMCPY_DEVICE_TO_HOST);
    for (size_t i = 0; i < result.host.size(); i++) {
        double got = (float)result.host[i], wanted = expected(i);
        if (!(std::fabs(got - wanted) <= tolerance * std::fabs(wanted))) {
            printf("element %zu is %g, and should be %g\n", i, got, wanted);
            return 1;
        }
    }
    printf("all %zu elements are right\n", result.host.size());
    return 0;
}
