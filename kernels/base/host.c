#include "kernels/base/host.h"

#include <limits.h>
#include <sched.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "kernels/base/integers.h"

#define NO_LIMIT UINT64_MAX

static FILE *open_in(const char *folder, const char *name)
{
    char path[PATH_MAX];
    if (snprintf(path, sizeof path, "%s/%s", folder, name) >= PATH_MAX)
        return NULL;
    return fopen(path, "re");
}

/* The rest of a file's first line that starts with the prefix, or "". */
struct line {
    char text[128];
};

static struct line read_line(const char *folder, const char *name, const char *prefix)
{
    struct line line, rest = {""};
    FILE *file = open_in(folder, name);
    if (!file)
        return rest;
    while (!rest.text[0] && fgets(line.text, sizeof line.text, file))
        if (strncmp(line.text, prefix, strlen(prefix)) == 0)
            snprintf(rest.text, sizeof rest.text, "%s", line.text + strlen(prefix));
    fclose(file);
    return rest;
}

/* The kernel writes "max" or -1 for no limit. */
static uint64_t limit_in(const char *text)
{
    char *end = NULL;
    const long long number = strtoll(text, &end, 10);
    return end > text && number >= 0 ? (uint64_t)number : NO_LIMIT;
}

static uint64_t cores_of(uint64_t quota, uint64_t period)
{
    if (quota == NO_LIMIT || period == NO_LIMIT || quota == 0 || period == 0)
        return NO_LIMIT;
    return (quota + period - 1) / period;
}

static uint64_t cpu_quota_of(const char *group, bool is_v2)
{
    if (is_v2) {
        const struct line max = read_line(group, "cpu.max", ""); /* QUOTA PERIOD */
        return cores_of(limit_in(max.text), limit_in(max.text + strcspn(max.text, " ")));
    }
    return cores_of(limit_in(read_line(group, "cpu.cfs_quota_us", "").text),
                    limit_in(read_line(group, "cpu.cfs_period_us", "").text));
}

static uint64_t memory_limit_of(const char *group, bool is_v2)
{
    return limit_in(read_line(group, is_v2 ? "memory.max" : "memory.limit_in_bytes", "").text);
}

static bool lists(char *controllers, const char *wanted)
{
    while (controllers)
        if (strcmp(strsep(&controllers, ","), wanted) == 0)
            return true;
    return false;
}

/* Each line of proc/self/cgroup is ID:CONTROLLERS:PATH, with no controllers in version 2. A
 * container may have its own group mounted at the top, where the walk up PATH ends. */
static uint64_t least_limit(const char *root, const char *controller,
                            uint64_t (*limit_of)(const char *group, bool is_v2))
{
    uint64_t least = NO_LIMIT;
    FILE *groups = open_in(root, "proc/self/cgroup");
    if (!groups)
        return least;
    for (char line[PATH_MAX], group[2 * PATH_MAX]; fgets(line, sizeof line, groups);) {
        line[strcspn(line, "\n")] = '\0';
        char *path = line;
        strsep(&path, ":");
        char *controllers = strsep(&path, ":");
        if (!path)
            continue;
        const bool is_v2 = controllers[0] == '\0';
        if (!is_v2 && !lists(controllers, controller))
            continue;
        for (char *end = path + strlen(path); end; end = strrchr(path, '/')) {
            *end = '\0';
            snprintf(group, sizeof group, "%s/sys/fs/cgroup/%s%s", root, is_v2 ? "" : controller,
                     path);
            least = min_u64(least, limit_of(group, is_v2));
        }
    }
    fclose(groups);
    return least;
}

uint64_t cgroup_cpu_quota(const char *root)
{
    return least_limit(root, "cpu", cpu_quota_of);
}

uint64_t cgroup_memory_limit(const char *root)
{
    return least_limit(root, "memory", memory_limit_of);
}

unsigned host_cores(void)
{
    cpu_set_t set;
    if (sched_getaffinity(0, sizeof set, &set) != 0)
        return 1;
    return (unsigned)min_u64((uint64_t)CPU_COUNT(&set), cgroup_cpu_quota(""));
}

uint64_t host_memory_limit(void)
{
    const uint64_t physical = (uint64_t)sysconf(_SC_PHYS_PAGES) * (uint64_t)sysconf(_SC_PAGESIZE);
    return min_u64(physical, cgroup_memory_limit(""));
}

uint64_t host_memory_available(void)
{
    const uint64_t kib = limit_in(read_line("/proc", "meminfo", "MemAvailable:").text);
    return kib == NO_LIMIT ? NO_LIMIT : kib * 1024;
}
