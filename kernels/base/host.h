/* What the host lets this process use. In a container, its control groups set the limits. */
#pragma once

#include <stdint.h>

/* The cores that the process may run on, or its CPU quota if that is less. */
unsigned host_cores(void);
/* The host's memory, or the control group's limit if that is less. */
uint64_t host_memory_limit(void);
/* What can be taken now without swapping, or UINT64_MAX if that is unknown. */
uint64_t host_memory_available(void);

/* The least limit of the process's group and its ancestors, in version 1 or 2 of control groups, or
 * UINT64_MAX for none. `root` is the folder that holds proc/ and sys/. A quota is in cores, and is
 * rounded up. */
uint64_t cgroup_cpu_quota(const char *root);
uint64_t cgroup_memory_limit(const char *root);
