/* The limits of control groups, read from trees that look like those of containers. */
#include <ftw.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "kernels/base/host.h"
#include "tests/support/support.h"

#define NONE UINT64_MAX
#define GROUPS "proc/self/cgroup"
#define TOP "sys/fs/cgroup/"

static const struct {
    const char *name;
    uint64_t cores, memory;
    const char *files[6][2];
} cases[] = {
    {"no control groups", NONE, NONE, {{0}}},
    {"v2, a container's own namespace",
     2,
     4096,
     {{GROUPS, "0::/\n"}, {TOP "cpu.max", "200000 100000\n"}, {TOP "memory.max", "4096\n"}}},
    {"v2, no limit",
     NONE,
     NONE,
     {{GROUPS, "0::/\n"}, {TOP "cpu.max", "max 100000\n"}, {TOP "memory.max", "max\n"}}},
    {"v2, part of a core", 1, NONE, {{GROUPS, "0::/\n"}, {TOP "cpu.max", "10000 100000\n"}}},
    {"v2, an ancestor has less",
     3,
     NONE,
     {{GROUPS, "0::/pod/a:b/c\n"},
      {TOP "pod/cpu.max", "125000 50000\n"},
      {TOP "pod/a:b/cpu.max", "max 100000\n"},
      {TOP "pod/a:b/c/cpu.max", "800000 100000\n"},
      {TOP "other/cpu.max", "100000 100000\n"}}},
    {"v1, a container's group mounted at the top",
     4,
     8192,
     {{GROUPS, "5:memory:/docker/1\n4:cpuacct,cpu:/docker/1\n0::/\n"},
      {TOP "cpu/cpu.cfs_quota_us", "400000\n"},
      {TOP "cpu/cpu.cfs_period_us", "100000\n"},
      {TOP "memory/memory.limit_in_bytes", "8192\n"}}},
    {"v1, a service on the host",
     2,
     NONE,
     {{GROUPS, "3:cpuset:/other\n2:cpu,cpuacct:/service\n"},
      {TOP "cpu/service/cpu.cfs_quota_us", "150000\n"},
      {TOP "cpu/service/cpu.cfs_period_us", "100000\n"},
      {TOP "cpu/other/cpu.cfs_quota_us", "100000\n"},
      {TOP "cpu/other/cpu.cfs_period_us", "100000\n"}}},
    {"v1, no limit",
     NONE,
     NONE,
     {{GROUPS, "1:cpu:/\n"},
      {TOP "cpu/cpu.cfs_quota_us", "-1\n"},
      {TOP "cpu/cpu.cfs_period_us", "100000\n"}}},
    {"files that make no sense", NONE, NONE, {{GROUPS, "\nx\n1:\n0::\n"}, {TOP "cpu.max", "5 0"}}},
};

static void write_file(const char *root, const char *name, const char *text)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%s", root, name);
    for (char *slash = strchr(path + strlen(root), '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        mkdir(path, 0700);
        *slash = '/';
    }
    FILE *file = fopen(path, "w");
    assert_non_null(file);
    fputs(text, file);
    assert_int_equal(fclose(file), 0);
}

static int remove_entry(const char *path, const struct stat *file, int kind, struct FTW *walk)
{
    (void)file;
    (void)kind;
    (void)walk;
    return remove(path);
}

static void the_least_limit_counts(void **state)
{
    (void)state;
    for (size_t k = 0; k < COUNT_OF(cases); k++) {
        char root[] = "/tmp/tensorwell-host-XXXXXX";
        assert_non_null(mkdtemp(root));
        for (size_t at = 0; cases[k].files[at][0]; at++)
            write_file(root, cases[k].files[at][0], cases[k].files[at][1]);
        const uint64_t cores = cgroup_cpu_quota(root), memory = cgroup_memory_limit(root);
        assert_int_equal(nftw(root, remove_entry, 8, FTW_DEPTH | FTW_PHYS), 0);
        print_message("%s\n", cases[k].name);
        assert_int_equal(cores, cases[k].cores);
        assert_int_equal(memory, cases[k].memory);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(the_least_limit_counts)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
