#include "kernels/base/default_env.h"

struct host_modes default_env_enter(void)
{
    struct host_modes host;
    fegetmode(&host.floats);
    fesetmode(FE_DFL_MODE);
    /* glibc has one C locale, so this allocates nothing and cannot fail. */
    host.locale = uselocale(newlocale(LC_ALL_MASK, "C", (locale_t)0));
    return host;
}

void default_env_leave(const struct host_modes *host)
{
    uselocale(host->locale);
    fesetmode(&host->floats);
}
