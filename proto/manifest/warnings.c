#include "proto/manifest/warnings.h"

#include <string.h>

static void count_in(struct tensor_warning *warning, const char *name, const char *message)
{
    if (warning->count++ > 0)
        return;
    snprintf(warning->message, sizeof warning->message, "%s", message);
    snprintf(warning->first_name, sizeof warning->first_name, "%.*s",
             (int)sizeof warning->first_name - 1, name);
}

void manifest_warnings_note(struct manifest_warnings *warnings, const struct request *request,
                            const struct plan *plan)
{
    char message[MAX_SPEC_WARNING_BYTES];
    if (!warnings->logger || !spec_warning(request, plan, message))
        return;
    for (size_t k = 0; k < MAX_LISTED_WARNINGS; k++) {
        struct tensor_warning *warning = &warnings->listed[k];
        if (warning->count == 0 || strcmp(warning->message, message) == 0) {
            count_in(warning, request->name, message);
            return;
        }
    }
    warnings->unlisted++;
}

static void give(const struct logger *logger, const struct tensor_warning *warning)
{
    if (warning->count == 1)
        log_message(logger, "tensor '%s': %s", warning->first_name, warning->message);
    else if (warning->count > 1)
        log_message(logger, "tensor '%s' and %zu more: %s", warning->first_name, warning->count - 1,
                    warning->message);
}

static void give_unused_rule(const struct logger *logger, const struct rule *rule, size_t number)
{
    if (rule->dtype_glob)
        log_message(logger,
                    "rule %zu: '%.200s' with match_dtype '%.200s' matches no tensor, or only ones "
                    "that an earlier rule takes",
                    number, rule->glob.text, rule->dtype_glob);
    else
        log_message(logger,
                    "rule %zu: '%.200s' matches no tensor, or only ones that an earlier rule "
                    "takes; a glob must match the whole name",
                    number, rule->glob.text);
}

static void give_unused_rules(const struct logger *logger, const struct rules *rules)
{
    size_t unused = 0;
    for (size_t k = 0; k < rules->count; k++)
        if (!rules->list[k].decoded && ++unused <= MAX_LISTED_WARNINGS)
            give_unused_rule(logger, &rules->list[k], k + 1);
    if (unused > MAX_LISTED_WARNINGS)
        log_message(logger, "%zu more rules match no tensor", unused - MAX_LISTED_WARNINGS);
}

void manifest_warnings_give(const struct manifest_warnings *warnings, const struct rules *rules)
{
    const struct logger *logger = warnings->logger;
    if (!logger)
        return;
    if (rules)
        give_unused_rules(logger, rules);
    for (size_t k = 0; k < MAX_LISTED_WARNINGS; k++)
        give(logger, &warnings->listed[k]);
    if (warnings->unlisted > 0)
        log_message(logger, "%zu more warnings about tensors are not shown", warnings->unlisted);
}
