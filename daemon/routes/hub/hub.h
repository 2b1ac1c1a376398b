/* What the Hub's routes share: docs/models.md. */
#pragma once

#include "daemon/catalogue/catalogue.h"
#include "daemon/http/exchange.h"
#include "proto/folders/folder.h"

/* The values of X-Error-Code that clients tell apart. */
#define NO_REPO "RepoNotFound"
#define NO_REVISION "RevisionNotFound"
#define NO_ENTRY "EntryNotFound"

/* 40 hex digits, as git has them. */
struct object_id {
    char text[41];
};

/* The model or dataset of a request. */
struct repo {
    struct exchange *exchange;
    bool is_dataset;
    struct text id;          /* OWNER/NAME, or NAME */
    struct text owner, name; /* owner.data is NULL if the id has none */
    const struct folder *folder;
    struct object_id commit;
};

/* repo.c */

struct object_id object_id_of(struct hash128 identity);
/* Sets the folder and the commit. `absence` is the code to give if there is no such repo. */
bool repo_open(struct repo *repo, const char *absence, struct error *error);
bool repo_check_revision(const struct repo *repo, struct text revision, struct error *error);
struct file *repo_open_file(const struct repo *repo, uint64_t number, struct error *error);
/* Gives its code to an error that may be the recipe's fault. Returns false. */
bool set_recipe_code(struct error *error);

/* listing.c */

bool reply_repo_info(const struct repo *repo, struct error *error);
/* `directory` is empty for the top. */
bool reply_repo_tree(const struct repo *repo, struct text directory, struct error *error);
bool reply_paths_info(const struct repo *repo, struct error *error);
