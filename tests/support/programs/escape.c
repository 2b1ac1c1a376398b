/* Prints each argument as tw_escape gives it, from whichever library is linked. */
#include <stdio.h>
#include <stdlib.h>
#include <tensorwell.h>
#include <tensorwell_engine.h>

int main(int argc, char **argv)
{
    for (int k = 1; k < argc; k++) {
        char *escaped = tw_escape(argv[k]);
        puts(escaped);
        free(escaped);
    }
    return tw_escape(NULL) != NULL;
}
