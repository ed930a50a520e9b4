/* A model by name, with all that is needed to call it. */
#pragma once

#include "config/settings.h"

struct model {
    char *name;      /* "provider/id" */
    int64_t context; /* tokens; 0 if unknown */

    const char *id;     /* the end of `name` */
    char *provider;     /* the start of `name` */
    int64_t max_output; /* tokens; 0 if unknown */
    const struct wire *wire;
    /* The provider's row and the model's, with the user's settings laid over them. */
    cJSON *row;
    const cJSON *quirks; /* within `row` */
    cJSON *refused;      /* see refusals.h */
    bool captured;       /* its traffic is written to files */
};

/* Asks local servers what the functions below need to know of the model `name`, or of the default one if that
 * is NULL; those never wait. It copies what it needs, and waits as discover() does. */
void model_discover(const struct settings *settings, const char *name);
/* The same for model_list(). */
void model_discover_all(const struct settings *settings);

/* The name of the settings' model; else that of the first provider whose key is set; else of a local
 * server's. The caller frees it. Without any, an ERROR_SETUP says how to get one. */
char *model_default(const struct settings *settings, struct error *err);
/* The name of the model for titles and replacements that goes with `name`; the caller frees it. */
char *model_small(const struct settings *settings, const char *name);
/* The model of `name`'s provider that `alias` stands for: an id, `small`, or one of Claude Code's words, such
 * as `opus`. Where the provider has no such family it is `name`. NULL for any other word; the caller frees
 * it. */
char *model_by_alias(const struct settings *settings, const char *name, const char *alias);

/* Copies what it needs of `settings`. An unknown provider or a missing key is an ERROR_SETUP. */
struct model *model_new(const struct settings *settings, const char *name, struct error *err);
/* The same for a request that will not be sent, which needs no key. */
struct model *model_new_keyless(const struct settings *settings, const char *name, struct error *err);
/* After a response: Ollama tells the context size only once the model is loaded. */
void model_learn_context(struct model *model);
/* Accepts NULL. */
void model_free(struct model *model);

/* The usable models: an array of {name, context?, input?, output?}, which the caller frees. */
cJSON *model_list(const struct settings *settings);
