#pragma once

#include "proto/spec/keys.h"

/* The canonical spelling of the key's word number `index`, or NULL after its last. Ask for them in
 * order from 0, and stop at the NULL. Some keys take numbers or other text as well. */
const char *key_word(enum key key, size_t index);
