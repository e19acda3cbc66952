/* A loopback HTTP server that gives one scripted answer to each request, and a record type to read them with. */
#pragma once

#include "capstan/kube/api.h"

struct answer {
    int status; /* 0 closes the connection unanswered */
    const char *body;
    const char *header; /* a further line, or NULL */
    bool cut;           /* the connection closes a byte short of the promised length */
};

struct scripted_api;

/* Requests past the end of the script are never answered. */
struct scripted_api *scripted_start(const struct answer *answers, size_t count);
#define SCRIPTED(...)                                                                                                  \
    scripted_start((struct answer[]){ __VA_ARGS__ }, sizeof((struct answer[]){ __VA_ARGS__ }) / sizeof(struct answer))
void scripted_stop(struct scripted_api *server);

struct kube_config *scripted_config(const struct scripted_api *server);
size_t scripted_count(struct scripted_api *server);

/* Waits for that request, and gives its head and body. */
const char *scripted_peek_request(struct scripted_api *server, size_t index);

/* Keeps its object as text. Its index is spec.group. */
struct thing {
    struct record record;
    char *text;
};

extern const struct resource things;
extern const struct resource secret_metadata;

#define THING(name, version)                                                                                           \
    "{\"metadata\":{\"namespace\":\"ns\",\"name\":\"" name "\",\"resourceVersion\":\"" version "\"}}"
#define THINGS(metadata, items) "{\"items\":[" items "],\"metadata\":{" metadata "}}"
#define AT_VERSION(version) "\"resourceVersion\":\"" version "\""
#define CHANGE(type, object) "{\"type\":\"" type "\",\"object\":" object "}\n"

void assert_mentions(const char *text, const char *part);
