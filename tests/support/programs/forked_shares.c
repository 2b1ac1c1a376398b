/* A parent and its child share buffers at once over one connection, and each checks its own. */
#include <stdbool.h>
#include <stdio.h>
#include <sys/wait.h>
#include <tensorwell.h>
#include <unistd.h>

static bool shares_its_own(tw_connection *connection, int value)
{
    char spec[80];
    snprintf(spec, sizeof spec, "shape=1&dtype=int32&dist=constant&value=%d&device=cpu", value);
    tw_buffer *buffer = NULL;
    void *data = NULL;
    const bool is_right = tw_share(connection, spec, &buffer, NULL) == TW_OK &&
                          tw_map(buffer, &data, NULL) == TW_OK && data && *(int *)data == value;
    return tw_release(buffer) == TW_OK && is_right;
}

int main(int argc, char **argv)
{
    tw_connection *connection = NULL;
    if (argc != 2 || tw_connect(argv[1], &connection) != TW_OK)
        return 2;
    const pid_t child = fork();
    int wrong = 0, ending = 0;
    for (int round = 0; round < 300; round++)
        wrong += !shares_its_own(connection, child == 0 ? 1 : 2);
    tw_disconnect(connection);
    if (child != 0 && (waitpid(child, &ending, 0) != child || ending != 0))
        return 1;
    return wrong != 0;
}
