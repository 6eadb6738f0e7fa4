/* Runs a user's function for rhocast. The arguments are the number of arrays, the bytes of each, and the
   sizes. Commands and data go both ways through standard input, which is a socket. */
#define _POSIX_C_SOURCE 200809L
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

enum { LOAD = -1, SAVE = -2 };
enum { ENTER, CALL, LEAVE };

void rhocast_original(int step, void **arrays, const long long *sizes);

static void move(void *data, size_t bytes, int out) {
    for (char *at = data; bytes > 0;) {
        ssize_t done = out ? write(0, at, bytes) : read(0, at, bytes);
        if (done <= 0) _exit(0);
        at += done;
        bytes -= (size_t)done;
    }
}

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

int main(int count, char **words) {
    int arrays = atoi(words[1]);
    long long *numbers = calloc((size_t)count, sizeof *numbers), *sizes = numbers + arrays;
    void **data = calloc((size_t)count, sizeof *data);
    for (int at = 2; at < count; at++) numbers[at - 2] = atoll(words[at]);
    for (int at = 0; at < arrays; at++)
        if (posix_memalign(&data[at], 64, (size_t)numbers[at] + 1) != 0) return 1;
    for (;;) {
        long long command;
        move(&command, sizeof command, 0);
        if (command == SAVE) rhocast_original(LEAVE, data, sizes);
        for (int at = 0; command < 0 && at < arrays; at++) move(data[at], (size_t)numbers[at], command == SAVE);
        if (command == LOAD) rhocast_original(ENTER, data, sizes);
        if (command < 0) continue;
        double start = now();
        while (command-- > 0) rhocast_original(CALL, data, sizes);
        double seconds = now() - start;
        move(&seconds, sizeof seconds, 1);
    }
}
