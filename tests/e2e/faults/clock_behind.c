/* Preloaded into a program, this sets its wall clock back by ten years. */
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

int clock_gettime(clockid_t clock, struct timespec *now) {
    int result = syscall(SYS_clock_gettime, clock, now);
    if (result == 0 && clock == CLOCK_REALTIME) {
        now->tv_sec -= 10L * 365 * 24 * 60 * 60;
    }
    return result;
}
