// Takes the place of C's, whose function a kernel could not call.
#undef assert
#ifdef NDEBUG
#define assert(...) void()
#else
#define assert ascendc_assert
#endif
