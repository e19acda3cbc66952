/* Kubernetes versions: three numbers. A leading "v" and a vendor's suffix ("+k3s1", "-eks-1") are ignored. */
#pragma once

#include <stdbool.h>

struct version {
    int major;
    int minor;
    int patch;
};

/* "v1.33.2", or "1.33" for patch 0. False for anything else, NULL included. */
bool version_parse(const char *text, struct version *out);

int version_compare(struct version a, struct version b);

/* How many minors `to` lies above `from`: negative below it, and a great many across a major version. */
int version_minors_between(struct version from, struct version to);

/* False when either text is no version, so that doubt never passes for progress. */
bool version_text_at_least(const char *text, const char *minimum);

/* Whether both are versions, with the same three numbers. */
bool version_text_same(const char *a, const char *b);

/* Whether the texts are the same, suffix and all, but for a leading "v". False if either is NULL. */
bool version_text_equal(const char *a, const char *b);

/* How a kubelet's version stands to one that was asked for, suffixes included. */
enum version_order {
    VERSION_BEHIND,  /* also when either is no version */
    VERSION_UNCLEAR, /* the numbers are the same, and the kubelet does not carry a suffix like the one asked for */
    VERSION_REACHED,
};
enum version_order version_text_order(const char *kubelet, const char *wanted);
