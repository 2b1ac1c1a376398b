/* Makes the Nth allocation fail, in the program and in every library that it loads. FAULT_COUNTER
 * names a file of two 32-bit numbers, which the test writes while the program runs: how many
 * allocations are left, and whether all those after the failure fail too. */
#include <errno.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

/* NOLINTBEGIN(bugprone-reserved-identifier,readability-inconsistent-declaration-parameter-name) */
#ifdef __SANITIZE_ADDRESS__
#define REAL(name) __interceptor_##name
#else
#define REAL(name) __libc_##name
#endif
/* The sanitizer allocates before it can check anything. */
#define REPLACEMENT __attribute__((visibility("default"), no_sanitize("address", "undefined")))

void *REAL(malloc)(size_t size);
void *REAL(calloc)(size_t count, size_t size);
void *REAL(realloc)(void *memory, size_t size);

static struct {
    _Atomic int left, persistent;
} * counter;

__attribute__((constructor)) static void map_counter(void)
{
    const char *path = getenv("FAULT_COUNTER");
    const int fd = path ? open(path, O_RDWR) : -1;
    if (fd < 0)
        return;
    counter = mmap(NULL, sizeof *counter, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    close(fd);
}

/* Until a thread calls malloc, it is the sanitizer that is starting it, and cannot bear a failure.
 */
static _Thread_local bool started;

__attribute__((no_sanitize("address", "undefined"))) static bool fails(void)
{
    if (!counter || counter->left == 0)
        return false;
    const int left = counter->left > 0 ? --counter->left : -1;
    if (left > 0)
        return false;
    counter->left = counter->persistent ? -1 : 0;
    errno = ENOMEM;
    return true;
}

REPLACEMENT void *malloc(size_t size)
{
    started = true;
    return fails() ? NULL : REAL(malloc)(size);
}

REPLACEMENT void *calloc(size_t count, size_t size)
{
    return started && fails() ? NULL : REAL(calloc)(count, size);
}

REPLACEMENT void *realloc(void *memory, size_t size)
{
    return started && fails() ? NULL : REAL(realloc)(memory, size);
}

REPLACEMENT char *strdup(const char *text)
{
    char *copy = malloc(strlen(text) + 1);
    return copy ? memcpy(copy, text, strlen(text) + 1) : NULL;
}
/* NOLINTEND(bugprone-reserved-identifier,readability-inconsistent-declaration-parameter-name) */
