/* Preloaded into a server: its clock is ten minutes back while its directory has a file named
 * `clock-is-back`. libfaketime would do, but hangs under jemalloc. */

#include <sys/time.h>
#include <time.h>
#include <unistd.h>

int gettimeofday(struct timeval *now, void *zone) {
    (void)zone;
    struct timespec real;
    clock_gettime(CLOCK_REALTIME, &real);
    now->tv_sec = real.tv_sec - (access("clock-is-back", F_OK) == 0 ? 600 : 0);
    now->tv_usec = real.tv_nsec / 1000;
    return 0;
}
