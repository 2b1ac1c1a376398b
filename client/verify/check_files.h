/* Compares a share's files with those on the disk, byte for byte, and reports them in order. */
#pragma once

#include "client/disk/tree.h"
#include "client/verify/duplicate_file.h"
#include "client/verify/findings.h"

/* A file that cannot be read is a finding, and the rest are still checked. */
bool check_files(const struct tree *tree, struct engine *engine, struct lookalikes *lookalikes,
                 struct findings *findings, struct error *error);
