#include "capstan/capi/rollout_policy.h"

#include "capstan/base/each.h"
#include "capstan/capi/addon_kinds.h"
#include "members.h"

enum {
    WHOLE_PERCENT = 100,
};

const char *const policy_state_names[POLICY_STATE_COUNT] = { "Settled", "Progressing", "Paused", "Halted", "Invalid" };

static bool read_selector(const json_t *mapping, const char *key, const json_t **out, GError **error)
{
    const json_t *selector = json_object_get(mapping, key);
    g_autofree char *field = g_strconcat(".", key, NULL);
    if (selector && !selector_check(selector, error))
        return members_fail_under(error, field);
    *out = selector;
    return true;
}

static bool read_count(const json_t *value, int least, int *out)
{
    if (!json_is_integer(value) || json_integer_value(value) < least || json_integer_value(value) > G_MAXINT)
        return false;
    *out = (int)json_integer_value(value);
    return true;
}

static bool read_max_concurrent(struct wave *wave, const json_t *value, GError **error)
{
    if (!value || read_count(value, 1, &wave->max_concurrent))
        return true;

    const char *text = text_or_empty(json_string_value(value));
    g_autofree char *digits = g_str_has_suffix(text, "%") ? g_strndup(text, strlen(text) - 1) : NULL;
    guint64 percent;
    if (digits && g_ascii_string_to_unsigned(digits, 10, 1, WHOLE_PERCENT, &percent, NULL)) {
        wave->max_concurrent = (int)percent;
        wave->percent = true;
        return true;
    }
    g_autofree char *quoted = members_quote(value);
    return fail(error, ERROR_INVALID,
                ".maxConcurrent is %s; give a number from 1, or a share from \"1%%\" to \"100%%\"", quoted);
}

static bool read_wave(struct rollout_policy *policy, const json_t *waves, size_t index, GError **error)
{
    const json_t *value = json_array_get(waves, index);
    struct wave *wave = &policy->waves[index];
    if (!members_check(value, "", NAMES("name", "selector", "soak", "maxConcurrent"), error))
        return false;

    wave->name = json_peek_entry(value, "name");
    if (!text_is_dns_label(wave->name))
        return fail(error, ERROR_INVALID, ".name must be 1 to 63 lower-case letters, digits and hyphens");
    for (size_t earlier = 0; earlier < index; earlier++)
        if (text_equal(policy->waves[earlier].name, wave->name))
            return fail(error, ERROR_INVALID, ".name is %s, like an earlier wave's; give each its own", wave->name);
    if (!read_selector(value, "selector", &wave->selector, error))
        return false;
    if (selector_is_empty(wave->selector) && index + 1 < json_array_size(waves))
        return fail(error, ERROR_INVALID, ".selector is missing or empty; only the last wave may take all the rest");
    for (size_t earlier = 0; earlier < index; earlier++)
        if (json_equal(policy->waves[earlier].selector, wave->selector))
            return fail(error, ERROR_INVALID, ".selector is that of wave %s, which takes all its Clusters; change it",
                        policy->waves[earlier].name);
    return members_read_duration(value, "soak", 0, &wave->soak_ms, error) &&
           read_max_concurrent(wave, json_object_get(value, "maxConcurrent"), error);
}

static bool read_waves(struct rollout_policy *policy, GError **error)
{
    const json_t *waves = json_object_get(policy->spec, "waves");
    if (!waves)
        return fail(error, ERROR_INVALID, ".waves is missing; give at least one, such as [{name: all}]");
    if (!members_check_list(policy->spec, "waves", 1, WAVE_LIMIT, "[{name: all}]", error))
        return false;
    for (size_t i = 0; i < json_array_size(waves); i++) {
        if (!read_wave(policy, waves, i, error)) {
            g_prefix_error(error, ".waves[%zu]", i);
            return false;
        }
    }
    return true;
}

/* The selectors come first, so that a mistake elsewhere holds only the Clusters that the policy is for. */
static bool read_spec(struct rollout_policy *policy, GError **error)
{
    const json_t *spec = policy->spec;
    if (!read_selector(spec, "clusterSelector", &policy->cluster_selector, error) ||
        !read_selector(spec, "namespaceSelector", &policy->namespace_selector, error) ||
        !members_check(spec, "",
                       NAMES("clusterSelector", "namespaceSelector", "waves", "maxFailures", "followCatalog", "paused"),
                       error))
        return false;
    if (!policy->cluster_selector)
        return fail(error, ERROR_INVALID, ".clusterSelector is missing; give one, or {} for every Cluster");

    const json_t *max_failures = json_object_get(spec, "maxFailures");
    if (max_failures && !read_count(max_failures, 0, &policy->max_failures))
        return fail(error, ERROR_INVALID, ".maxFailures must be a number from 0");
    return read_waves(policy, error) && members_read_flag(spec, "followCatalog", &policy->follows_catalog, error) &&
           members_read_flag(spec, "paused", &policy->paused, error);
}

static void read_policy(struct record *record, const json_t *object)
{
    struct rollout_policy *policy = (struct rollout_policy *)record;
    policy->generation = json_integer_or(object, "metadata.generation", 0);
    policy->spec = json_incref(json_object_get(object, "spec"));
    policy->status = json_incref(json_object_get(object, "status"));

    g_autoptr(GError) error = NULL;
    if (read_spec(policy, &error))
        policy->wave_count = (int)json_array_size(json_object_get(policy->spec, "waves"));
    else
        policy->error = g_strconcat("spec", error->message, NULL);
}

static void clear_policy(struct record *record)
{
    struct rollout_policy *policy = (struct rollout_policy *)record;
    json_decref(policy->spec);
    json_decref(policy->status);
    g_free(policy->error);
}

const struct record_type rollout_policy_type = {
    .size = sizeof(struct rollout_policy),
    .read = read_policy,
    .clear = clear_policy,
    .keep = NAMES("metadata.generation", "spec", "status"),
};

bool policy_selects(const struct rollout_policy *policy, const json_t *labels, const json_t *namespace_labels)
{
    return selector_matches(policy->cluster_selector, labels) &&
           selector_matches(policy->namespace_selector, namespace_labels);
}

int policy_wave_of(const struct rollout_policy *policy, const json_t *labels)
{
    for (int wave = 0; wave < policy->wave_count; wave++)
        if (selector_matches(policy->waves[wave].selector, labels))
            return wave;
    return NO_WAVE;
}

int wave_slots(const struct wave *wave, int clusters)
{
    if (wave->percent)
        return MAX(1, (int)((int64_t)clusters * wave->max_concurrent / WHOLE_PERCENT));
    return wave->max_concurrent ? wave->max_concurrent : G_MAXINT;
}

bool policies_same(const GPtrArray *a, const GPtrArray *b)
{
    EACH (const struct rollout_policy, policy, a) {
        const struct rollout_policy *other = each_peek(b, policy_index);
        if (!other || policy->generation != other->generation || !text_equal(policy->record.uid, other->record.uid))
            return false;
    }
    return !each_peek(b, a ? a->len : 0);
}

bool policies_select_namespaces(const GPtrArray *policies)
{
    EACH (const struct rollout_policy, policy, policies)
        if (policy->namespace_selector)
            return true;
    return false;
}

bool policies_ask_of_namespace(const GPtrArray *policies, const json_t *labels)
{
    EACH (const struct rollout_policy, policy, policies)
        if (policy->namespace_selector && selector_matches(policy->cluster_selector, labels))
            return true;
    return false;
}
