/* The words in which a request is described. Pure code may name them, though it can make no request. */
#pragma once

enum api_site {
    API_MANAGEMENT,
    API_WORKLOAD,
};

enum api_verb {
    API_GET,
    API_CREATE,
    API_MERGE_PATCH,
    API_JSON_PATCH,
    API_DELETE,
};

enum event_type {
    EVENT_NORMAL,
    EVENT_WARNING,
};
