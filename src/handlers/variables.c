#include "capstan/handlers/variables.h"

#include "capstan/addons/entry.h"
#include "capstan/base/each.h"
#include "capstan/base/json.h"
#include "capstan/base/text.h"
#include "capstan/capi/cluster.h"

#include <string.h>

enum {
    SLIP_DISTANCE = 2, /* a key this near one of ours is a slip of the hand, not another extension's */
    MESSAGE_LIMIT = 2048,
};

static void problem_free(void *element)
{
    struct variable_problem *problem = element;
    g_free(problem->path);
    g_free(problem->text);
    g_free(problem);
}

static void add_take(GPtrArray *problems, const char *path, bool warning, char *text)
{
    struct variable_problem *problem = g_new(struct variable_problem, 1);
    problem->path = g_strdup(path);
    problem->text = text;
    problem->warning = warning;
    g_ptr_array_add(problems, problem);
}

/* The variable may be shared with another extension, so only a key that is nearly ours is taken for a mistake. */
static void check_mapping(GPtrArray *problems, const json_t *value, const char *path, const char *const *names)
{
    json_t *mapping = *path ? json_peek(value, path) : (json_t *)value;
    if (mapping && !json_is_object(mapping))
        add_take(problems, path, false,
                 g_strdup_printf("%s must be a mapping; write {} for an empty one", *path ? path : "the value"));

    if (!names)
        return;

    const char *key;
    const json_t *member;
    json_object_foreach (mapping, key, member) {
        size_t distance = 0;
        const char *nearest = names[text_nearest(key, names, &distance)];
        g_autofree char *where = g_strconcat(path, *path ? "." : "", key, NULL);
        if (distance <= SLIP_DISTANCE && !text_equal(key, nearest))
            add_take(problems, where, true, g_strdup_printf("%s is ignored; did you mean %s?", where, nearest));
    }
}

/* A level was left out. No other extension is likely to have these names in these places. */
static void check_places(GPtrArray *problems, const json_t *value)
{
    static const struct {
        const char *wrong;
        const char *right;
    } places[] = {
        { "helmChartConfig", "addons.helmChartConfig" },
        { "charts", "addons.charts" },
        { "addons.configMapRef", "addons.helmChartConfig.configMapRef" },
        { "inPlace", "upgrade.inPlace" },
        { "upgrade.snap", "upgrade.inPlace.snap" },
        { "upgrade.job", "upgrade.inPlace.job" },
        { "upgrade.kubeadm", "upgrade.inPlace.kubeadm" },
        { "upgrade.catchUp", "upgrade.inPlace.catchUp" },
        { "upgrade.maintenance", "maintenance" },
        { "soak", "upgrade.soak" },
    };
    for (size_t index = 0; index < G_N_ELEMENTS(places); index++)
        if (json_peek(value, places[index].wrong))
            add_take(problems, places[index].wrong, true,
                     g_strdup_printf("%s is ignored; did you mean %s?", places[index].wrong, places[index].right));

    /* These two names are common, so their items must look like ours as well. */
    if (json_object_get(json_array_get(json_object_get(value, "windows"), 0), "start"))
        add_take(problems, "windows", true, g_strdup("windows is ignored; did you mean upgrade.windows?"));
    if (json_object_get(json_array_get(json_object_get(value, "checks"), 0), "when"))
        add_take(problems, "checks", true, g_strdup("checks is ignored; did you mean upgrade.checks?"));
}

static void check_chart(GPtrArray *problems, const char *name, const json_t *chart)
{
    g_autofree char *path = g_strconcat("addons.charts.", name, NULL);
    struct entry *entry = entry_from_chart(name, chart);
    EACH (const struct problem, problem, entry->problems)
        add_take(problems, path, problem->warning, g_strdup_printf("%s: %s", path, problem->text));
    entry_free(entry);
}

/* `text` starts with the path of its field. */
static void add_parser_error(GPtrArray *problems, const char *name, const char *text)
{
    g_autofree char *path = g_strndup(text, strcspn(text, " :"));
    add_take(problems, path, false, name ? g_strconcat(name, ".", text, NULL) : g_strdup(text));
}

/* 900 is what YAML 1.1 makes of an unquoted 15:00, but a person may have meant nine o'clock. */
static void check_starts(GPtrArray *problems, const json_t *windows)
{
    size_t i;
    const json_t *window;
    json_array_foreach (windows, i, window) {
        const int64_t start = json_integer_or(window, "start", 0);
        if (start < 100 || start >= 24 * INT64_C(60) || (start % 100 != 0 && start % 100 != 30))
            continue;
        g_autofree char *path = g_strdup_printf("upgrade.windows[%zu].start", i);
        add_take(problems, path, true,
                 g_strdup_printf("%s is the number %d, which is read as %02d:%02d; write the time in quotes", path,
                                 (int)start, (int)start / 60, (int)start % 60));
    }
}

static void check_operations(GPtrArray *problems, const char *name, const json_t *value)
{
    g_autoptr(GError) error = NULL;
    settings_free(settings_parse(json_peek(value, "upgrade.inPlace"), "upgrade.inPlace", &error));
    if (error)
        add_parser_error(problems, name, error->message);
    g_clear_error(&error);

    g_autoptr(GPtrArray) of_safeguards = safeguards_list_problems(json_object_get(value, "upgrade"));
    EACH (const char, problem, of_safeguards) {
        g_autofree char *text = g_strconcat("upgrade", problem, NULL);
        add_parser_error(problems, name, text);
    }
    check_starts(problems, json_peek(value, "upgrade.windows"));

    const json_t *maintenance = json_object_get(value, "maintenance");
    if (maintenance && (!name || variable_peek_maintenance(value)))
        maintenance_free(maintenance_parse(maintenance, "maintenance", &error));
    else if (maintenance && text_equal(name, "capstan"))
        add_take(problems, "maintenance", true,
                 g_strdup("maintenance is ignored; give it an id, and a job or a reboot"));
    if (error)
        add_parser_error(problems, name, error->message);
}

GPtrArray *variable_check(const char *name, const json_t *value)
{
    GPtrArray *problems = g_ptr_array_new_with_free_func(problem_free);
    check_mapping(problems, value, "", (const char *const[]){ "addons", "upgrade", "maintenance", NULL });
    check_mapping(problems, value, "addons", (const char *const[]){ "helmChartConfig", "charts", NULL });
    check_mapping(problems, value, "addons.charts", NULL);
    check_mapping(problems, value, "upgrade", (const char *const[]){ "inPlace", NULL });
    check_places(problems, value);

    const json_t *reference = json_peek(value, "addons.helmChartConfig");
    if (reference && !text_is_dns_subdomain(json_peek_text(reference, "configMapRef.name")))
        add_take(problems, "addons.helmChartConfig", false,
                 g_strdup("addons.helmChartConfig names no ConfigMap; write configMapRef: {name: NAME}"));

    json_t *charts = json_peek(value, "addons.charts");
    const char *addon;
    json_t *chart;
    if (json_object_size(charts) > ADDON_COUNT_LIMIT)
        add_take(problems, "addons.charts", false,
                 g_strdup_printf("addons.charts has more than %d entries; give fewer", ADDON_COUNT_LIMIT));
    else
        json_object_foreach (charts, addon, chart)
            check_chart(problems, addon, chart);

    check_operations(problems, name, value);
    if (!name)
        EACH (struct variable_problem, problem, problems)
            text_set(&problem->text, CONFIG_PATH "%s", problem->text);
    return problems;
}

struct hook_response discover_variables(G_GNUC_UNUSED void *context, const struct hook_request *request,
                                        G_GNUC_UNUSED enum hook_thread thread)
{
    const char *name = json_peek_text(request->document, "settings.variableName");
    if (name && !variable_name_is_ours(name))
        return (struct hook_response){
            .outcome = HOOK_FAIL,
            .message = g_strdup("the setting variableName must be clusterConfig or capstan"),
        };
    return (struct hook_response){
        .outcome = HOOK_PASS,
        .fields = json_pack("{s[o]}", "variables", variable_definition(name ? name : "clusterConfig")),
    };
}

/* Cluster API takes variables only from an external patch, and such a patch must have this hook. */
struct hook_response generate_patches(G_GNUC_UNUSED void *context, G_GNUC_UNUSED const struct hook_request *request,
                                      G_GNUC_UNUSED enum hook_thread thread)
{
    return (struct hook_response){ .outcome = HOOK_PASS, .fields = json_pack("{s[]}", "items") };
}

struct hook_response validate_topology(G_GNUC_UNUSED void *context, const struct hook_request *request,
                                       G_GNUC_UNUSED enum hook_thread thread)
{
    const char *name = NULL;
    const json_t *value = variable_peek(json_object_get(request->document, "variables"), &name);
    g_autoptr(GPtrArray) problems = value ? variable_check(name, value) : NULL;
    g_autoptr(GString) errors = g_string_new(NULL);
    EACH (const struct variable_problem, problem, problems)
        if (!problem->warning)
            g_string_append_printf(errors, "%s%s", errors->len ? ". " : "", problem->text);

    if (errors->len == 0)
        return (struct hook_response){ .outcome = HOOK_PASS };
    return (struct hook_response){ .outcome = HOOK_FAIL, .message = text_one_line(errors->str, MESSAGE_LIMIT) };
}

bool variable_name_is_ours(const char *name)
{
    return text_equal(name, "clusterConfig") || text_equal(name, "capstan");
}
