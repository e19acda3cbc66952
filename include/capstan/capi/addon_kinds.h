/* The record types behind the kinds that addons are read from. */
#pragma once

#include "capstan/kube/record.h"

extern const struct record_type chart_proxy_type;   /* indexed by its Cluster's name if it is Capstan's */
extern const struct record_type release_proxy_type; /* indexed by its Cluster's name */
extern const struct record_type config_map_metadata_type;
extern const struct record_type secret_metadata_type;
