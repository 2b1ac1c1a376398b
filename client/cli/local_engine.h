/* Opens the engine in this process, for one command. */
#pragma once

#include "kernels/engine/engine.h"

/* Opens the devices that the options name. Under `auto`, a GPU is opened only for a tensor that
 * asks for one, or whose generator runs there. */
bool open_local_engine(struct engine *engine, struct engine_options options, struct error *error);
