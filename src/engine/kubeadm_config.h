/* What KubeadmControlPlane gets from a new Machine's KubeadmConfig, and so misses on a Machine that is kept. Both do
 * nothing for any other Machine. */
#pragma once

#include "engine.h"

/* kubeadm has renewed the certificates. The provider reads when they expire only where that is not noted yet. */
void kubeadm_config_forget_expiry(struct engine *engine, const struct machine *machine);

/* Gives it the feature gate that the provider expects at this version, or the provider would replace the Machine. */
void kubeadm_config_set_local_mode(struct engine *engine, const struct machine *machine, const char *version);
