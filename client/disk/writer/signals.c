#include "client/disk/writer/signals.h"

#include <signal.h>
#include <stdatomic.h>
#include <unistd.h>

static const char *_Atomic temporary;
static atomic_bool is_holding;
static atomic_int held_signal;

static void on_signal(int number)
{
    if (is_holding) {
        held_signal = number;
        return;
    }
    const char *path = temporary;
    if (path)
        unlink(path);
    signal(number, SIG_DFL);
    raise(number);
}

static void catch_signals(void)
{
    static const int fatal[] = {SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGXCPU};
    for (size_t k = 0; k < COUNT_OF(fatal); k++)
        if (signal(fatal[k], on_signal) == SIG_IGN) /* as under nohup */
            signal(fatal[k], SIG_IGN);
}

void signals_hold(void)
{
    is_holding = true;
    catch_signals();
}

void signals_release(void)
{
    is_holding = false;
    if (held_signal)
        raise(held_signal);
}

bool check_signals(struct error *error)
{
    return held_signal == 0 || fail(error, STATUS_INTERNAL, "interrupted");
}

void signals_remove_first(const char *path)
{
    temporary = path;
    catch_signals();
}
