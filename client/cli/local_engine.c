#include "client/cli/local_engine.h"

#include "proto/program/log.h"

bool open_local_engine(struct engine *engine, struct engine_options options, struct error *error)
{
    options.log = standard_error_log;
    return engine_open(engine, &options, error);
}
