/* Usage: probe QUERY <words >values
 * Runs a spec's transform on words of the caller's choosing, for the accuracy tests. */
#include <err.h>

#include "kernels/cpu/isa.h"
#include "proto/spec/form.h"

int main(int argc, char **argv)
{
    struct request request = {0};
    struct plan plan;
    struct error error = {.detail = "usage: probe QUERY"};
    if (argc != 2 || !decode_form(&request, text_of(argv[1]), &error) ||
        !request_plan(&request, &plan, &error))
        errx(2, "%s", error.detail);
    for (uint8_t group[GROUP_BYTES]; fread(group, sizeof group, 1, stdin) == 1;) {
        scalar_stages.draws[plan.program.draw].transform(&plan.program, group, 1, group);
        fwrite(group, sizeof group, 1, stdout);
    }
    return 0;
}
