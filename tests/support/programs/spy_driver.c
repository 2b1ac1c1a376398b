/* The stand-in driver, for LD_PRELOAD. It notes in the file SPY_LOG, in order, each wait for the
 * GPU, each closed import and each message to the share socket. A SHARE that sets ask_for_gpus is
 * noted as "ask". */
#define cuCtxSynchronize standin_synchronize
#define cuIpcCloseMemHandle standin_close
#include "../../standin/driver.c" /* NOLINT(bugprone-suspicious-include) */
#undef cuCtxSynchronize
#undef cuIpcCloseMemHandle

#include <sys/socket.h>

static void note(const char *event)
{
    const char *path = getenv("SPY_LOG");
    FILE *log = path ? fopen(path, "a") : NULL;
    if (!log)
        return;
    fprintf(log, "%s\n", event);
    fclose(log);
}

int cuCtxSynchronize(void)
{
    note("synchronize");
    return standin_synchronize();
}

int cuIpcCloseMemHandle(void *memory)
{
    note("close");
    return standin_close(memory);
}

ssize_t send(int fd, const void *buf, size_t n, int flags)
{
    static const char *const operations[] = {"", "share", "refill", "release"};
    const unsigned char *bytes = buf;
    if (n >= 2 && bytes[n - 2] == 6 << 3 && bytes[n - 1] == 1) /* ask_for_gpus comes last */
        note("ask");
    else if (n >= 2 && bytes[0] == 8 && bytes[1] < 4) /* BufferRequest.operation comes first */
        note(operations[bytes[1]]);
    return sendto(fd, buf, n, flags, NULL, 0);
}
