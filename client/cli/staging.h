/* Files that are written under temporary names, and take their real ones together. A signal that
 * ends the program removes them. The list of them is for the main thread. */
#pragma once

#include "client/cli/destination.h"

/* Makes a temporary file beside a DESTINATION_FILE, with the owner and mode of the file that it
 * will replace. Returns a descriptor for the caller to sync and close, or -1. */
int staging_add(const struct destination *destination, struct error *error);
/* Renames the files in the order in which they were added, and syncs their folders. The last takes
 * its name only once the others' are on the disk, so if it is there, they all are. */
bool staging_commit(struct error *error);
/* Removes those that have not been renamed. */
void staging_discard(void);

/* Between these, a signal that would end the program waits. */
void staging_hold_signals(void);
void staging_release_signals(void);
/* Whether a signal is waiting. Any thread may ask. */
bool staging_signal_waits(void);

/* Gives a new file the owner and mode of the one that it replaces. An owner that cannot be kept is
 * only a warning. False, with errno, on failure. */
bool copy_owner_and_mode(int fd, const struct stat *old, const char *name);

/* Makes the changes to the folder that holds `path` last through a crash. */
bool sync_folder_of(const char *path, struct error *error);
