#pragma once

/* Sets the C locale and IEEE's default float modes, whatever a preloaded library has set, so that
 * globs always match alike, and JSON, previews and metrics always print alike. Call it first in
 * main: threads inherit the modes. */
void reset_process_modes(void);
