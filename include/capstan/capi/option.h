/* What users write in annotations: a snap option, and capstan/skip. */
#pragma once

#include "capstan/base/version.h"

#include <glib.h>

enum {
    OPTION_LIMIT = 512,
    SKIP_HASH_DIGITS = 15,
};

struct option {
    char *text; /* without stray spaces */
    bool local_path;
    bool names_minor; /* a channel such as 1.33-classic/stable */
    struct version minor;
};

/* channel=..., revision=... or localPath=...; on success the caller frees out->text. */
bool option_parse(const char *text, struct option *out, GError **error);

/* The minor that an option names, as "v1.33". NULL if it names none, or is malformed. */
char *option_version(const char *text);

struct skip {
    struct version version; /* its target, if that is one */
    char target_hash[SKIP_HASH_DIGITS + 1];
    bool addons;
    bool gate;
    bool in_place;
    bool topology;
    bool windows;
    bool checks;
    bool rollout;
};

bool skip_parse(const char *text, struct skip *out, GError **error);

/* What it lets go at this version: nothing, if it names another. */
struct skip skip_at(struct skip skip, const char *version);

/* The same for a target that has to be spelled exactly: a snap option or a maintenance's id. */
struct skip skip_for(struct skip skip, const char *target);
