/* Each kind of record is a table of its members, from which it is read, written, copied and freed. */
#include "capstan/capi/stored.h"

#include "capstan/base/clock.h"
#include "capstan/base/each.h"
#include "capstan/base/json.h"
#include "capstan/base/text.h"
#include "capstan/base/version.h"

#include <stddef.h>

enum member_type {
    TEXT,
    TIME,
    FLAG, /* left out unless it is true */
};

struct member {
    const char *key; /* NULL ends a table */
    enum member_type type;
    size_t offset;
};

static const struct member claim_members[] = {
    { "run", TEXT, offsetof(struct claim, operation) },
    { "option", TEXT, offsetof(struct claim, option) },
    { "lostChange", TEXT, offsetof(struct claim, lost_change) },
    { "job", TEXT, offsetof(struct claim, job) },
    { "version", TEXT, offsetof(struct claim, version) },
    { "from", TEXT, offsetof(struct claim, from) },
    { "pods", TEXT, offsetof(struct claim, pods) },
    { "heartbeat", TEXT, offsetof(struct claim, heartbeat) },
    { "retry", TEXT, offsetof(struct claim, retry) },
    { "reason", TEXT, offsetof(struct claim, reason) },
    { "object", TEXT, offsetof(struct claim, object) },
    { "maintenance", TEXT, offsetof(struct claim, maintenance) },
    { "reboot", TEXT, offsetof(struct claim, reboot) },
    { "bootID", TEXT, offsetof(struct claim, boot_id) },
    { "kubeadm", FLAG, offsetof(struct claim, kubeadm) },
    { "rebooting", FLAG, offsetof(struct claim, rebooting) },
    { "jobDone", FLAG, offsetof(struct claim, job_done) },
    { "interim", FLAG, offsetof(struct claim, interim) },
    { "installed", FLAG, offsetof(struct claim, installed) },
    { "repeats", FLAG, offsetof(struct claim, repeats) },
    { "healthy", TIME, offsetof(struct claim, healthy_ms) },
    { "since", TIME, offsetof(struct claim, since_ms) },
    { "ready", TIME, offsetof(struct claim, mark_ms) },
    { 0 },
};

static const struct member operation_members[] = {
    { "id", TEXT, offsetof(struct operation_record, id) },
    { "value", TEXT, offsetof(struct operation_record, value) },
    { "retry", TEXT, offsetof(struct operation_record, retry) },
    { "reason", TEXT, offsetof(struct operation_record, reason) },
    { "failure", TEXT, offsetof(struct operation_record, failure) },
    { "spent", TEXT, offsetof(struct operation_record, spent) },
    { "notBefore", TIME, offsetof(struct operation_record, not_before_ms) },
    { 0 },
};

static const struct member hand_over_members[] = {
    { "version", TEXT, offsetof(struct hand_over, version) },
    { "shape", TEXT, offsetof(struct hand_over, shape) },
    { "copied", TIME, offsetof(struct hand_over, copied_ms) },
    { "unhealthy", TIME, offsetof(struct hand_over, unhealthy_ms) },
    { 0 },
};

static const struct member checkpoint_members[] = {
    { "run", TEXT, offsetof(struct checkpoint, operation) },
    { "point", TEXT, offsetof(struct checkpoint, point) },
    { "passed", TEXT, offsetof(struct checkpoint, passed) },
    { "check", TEXT, offsetof(struct checkpoint, check) },
    { "job", TEXT, offsetof(struct checkpoint, job) },
    { "retry", TEXT, offsetof(struct checkpoint, retry) },
    { "reason", TEXT, offsetof(struct checkpoint, reason) },
    { "object", TEXT, offsetof(struct checkpoint, object) },
    { "message", TEXT, offsetof(struct checkpoint, message) },
    { "since", TIME, offsetof(struct checkpoint, since_ms) },
    { "jobSeen", FLAG, offsetof(struct checkpoint, job_seen) },
    { "jobDone", FLAG, offsetof(struct checkpoint, job_done) },
    { "jobSpent", FLAG, offsetof(struct checkpoint, job_spent) },
    { "done", FLAG, offsetof(struct checkpoint, done) },
    { 0 },
};

static const struct member wait_members[] = {
    { "reason", TEXT, offsetof(struct wait_record, reason) },
    { "since", TIME, offsetof(struct wait_record, since_ms) },
    { 0 },
};

static const struct member no_members[] = { { 0 } };

static const char *const phases[] = { "draining", "starting", "executing", "verifying", "failed", NULL };
static const char *const triggers[] = { "k8sd", "capstan", "topology", "rollout", "maintenance", "catch-up", NULL };
static const char *const states[] = { "in-progress", "failed", "done", NULL };

/* Each record starts with its `struct stored`. */
#define MEMBER(type, stored, member) G_STRUCT_MEMBER(type, stored, (member)->offset)

static json_t *read_members(struct stored *stored, const struct member *members, const char *text)
{
    json_t *object = json_loads(text, 0, NULL);
    const json_t *format = json_object_get(object, "format");
    stored->text = g_strdup(text);
    stored->understood = !format || (json_is_integer(format) && json_integer_value(format) <= STORED_FORMAT);
    for (const struct member *member = members; member->key; member++) {
        const char *value = json_peek_entry(object, member->key);
        if (member->type == TEXT)
            MEMBER(char *, stored, member) = g_strdup(value);
        else if (member->type == TIME)
            MEMBER(int64_t, stored, member) = clock_parse(value);
        else
            MEMBER(bool, stored, member) = json_is_true(json_object_get(object, member->key));
    }
    return object;
}

static unsigned read_choice(struct stored *stored, const json_t *object, const char *key, const char *const *names)
{
    for (unsigned i = 0; names[i]; i++)
        if (text_equal(names[i], json_peek_entry(object, key)))
            return i;
    stored->understood = false;
    return 0;
}

static void set_text(json_t *object, const char *key, const char *value)
{
    if (value)
        json_object_set_new(object, key, json_string(value));
    else
        json_object_del(object, key);
}

static json_t *write_members(const struct stored *stored, const struct member *members)
{
    json_t *object = stored->understood ? json_loads(stored->text, 0, NULL) : json_object();
    json_object_set_new(object, "format", json_integer(STORED_FORMAT));
    for (const struct member *member = members; member->key; member++) {
        const int64_t time_ms = member->type == TIME ? MEMBER(const int64_t, stored, member) : 0;
        g_autofree char *time = time_ms ? clock_format(time_ms) : NULL;
        if (member->type == FLAG && MEMBER(const bool, stored, member))
            json_object_set_new(object, member->key, json_true());
        else
            set_text(object, member->key, member->type == TEXT ? MEMBER(char *const, stored, member) : time);
    }
    return object;
}

static struct stored *copy_members(const struct stored *stored, size_t size, const struct member *members)
{
    struct stored *copy = g_memdup2(stored, size);
    copy->text = g_strdup(stored->text);
    for (const struct member *member = members; member->key; member++)
        if (member->type == TEXT)
            MEMBER(char *, copy, member) = g_strdup(MEMBER(char *, copy, member));
    return copy;
}

/* `copy` is spoilt. A member that the table lacks is compared by its bytes, which errs towards a difference. */
static bool same_members(struct stored *copy, const struct stored *other, size_t size, const struct member *members)
{
    copy->text = other->text;
    for (const struct member *member = members; member->key; member++)
        if (member->type == TEXT && text_equal(MEMBER(char *, copy, member), MEMBER(char *const, other, member)))
            MEMBER(char *, copy, member) = MEMBER(char *const, other, member);
    return memcmp(copy, other, size) == 0;
}

static void free_members(struct stored *stored, const struct member *members)
{
    if (!stored)
        return;
    for (const struct member *member = members; member->key; member++)
        if (member->type == TEXT)
            g_free(MEMBER(char *, stored, member));
    g_free(stored->text);
    g_free(stored);
}

static const char *message_key(const struct claim *claim)
{
    return claim->phase == PHASE_FAILED ? "failure" : "message";
}

struct claim *claim_parse(const char *text)
{
    if (!text)
        return NULL;
    struct claim *claim = g_new0(struct claim, 1);
    json_auto_t *object = read_members(&claim->stored, claim_members, text);
    claim->phase = (enum phase)read_choice(&claim->stored, object, "phase", phases);
    claim->message = json_dup_text(object, message_key(claim));
    claim->drain = !json_is_false(json_peek(object, "drain"));
    claim->first = json_is_true(json_peek(object, "first"));
    claim->timeout_ms = CLAMP(json_integer_or(object, "timeoutMs", 0), 0, G_MAXINT64 / 2);
    claim->stored.understood &=
        claim->operation && (claim->job ? claim->version || claim->maintenance : claim->option != NULL);
    return claim;
}

struct claim *claim_copy(const struct claim *claim)
{
    if (!claim)
        return NULL;
    struct claim *copy = (struct claim *)copy_members(&claim->stored, sizeof *claim, claim_members);
    copy->message = g_strdup(claim->message);
    return copy;
}

bool claim_equal(const struct claim *a, const struct claim *b)
{
    if (!b || !text_equal(a->message, b->message))
        return false;
    struct claim copy = *a;
    copy.message = b->message;
    return same_members(&copy.stored, &b->stored, sizeof copy, claim_members);
}

char *claim_format(const struct claim *claim)
{
    json_auto_t *object = write_members(&claim->stored, claim_members);
    set_text(object, "phase", phases[claim->phase]);
    set_text(object, "message", NULL);
    set_text(object, message_key(claim), claim->message);
    json_object_set_new(object, "drain", json_boolean(claim->drain));
    json_object_set_new(object, "first", json_boolean(claim->first));
    json_object_set_new(object, "timeoutMs", json_integer(claim->timeout_ms));
    return json_to_text(object);
}

void claim_free(struct claim *claim)
{
    if (claim)
        g_free(claim->message);
    free_members((struct stored *)claim, claim_members);
}

struct operation_record *operation_record_parse(const char *text, enum operation_key key)
{
    static const enum operation_key keys[] = {
        [TRIGGER_K8SD] = KEY_REQUEST, [TRIGGER_CAPSTAN] = KEY_REQUEST,         [TRIGGER_TOPOLOGY] = KEY_STEP,
        [TRIGGER_ROLLOUT] = KEY_STEP, [TRIGGER_MAINTENANCE] = KEY_MAINTENANCE, [TRIGGER_CATCH_UP] = KEY_CATCH_UP,
    };
    if (!text)
        return NULL;
    struct operation_record *record = g_new0(struct operation_record, 1);
    json_auto_t *object = read_members(&record->stored, operation_members, text);
    record->trigger = (enum trigger_name)read_choice(&record->stored, object, "way", triggers);
    record->state = (enum operation_state)read_choice(&record->stored, object, "state", states);

    struct version version;
    record->stored.understood &=
        record->id && record->value && key == keys[record->trigger] &&
        (key != KEY_STEP || (version_parse(record->value, &version) && record->state != OPERATION_DONE));
    return record;
}

struct operation_record *operation_record_copy(const struct operation_record *record)
{
    return (struct operation_record *)copy_members(&record->stored, sizeof *record, operation_members);
}

char *operation_record_format(const struct operation_record *record)
{
    json_auto_t *object = write_members(&record->stored, operation_members);
    set_text(object, "way", triggers[record->trigger]);
    set_text(object, "state", states[record->state]);
    return json_to_text(object);
}

char *operation_record_reformat(const struct operation_record *record, const struct operation_record *stored)
{
    struct operation_record copy = *record;
    const bool same = stored && same_members(&copy.stored, &stored->stored, sizeof copy, operation_members);
    return same ? g_strdup(stored->stored.text) : operation_record_format(record);
}

void operation_record_free(struct operation_record *record)
{
    free_members((struct stored *)record, operation_members);
}

struct hand_over *hand_over_parse(const char *text)
{
    if (!text)
        return NULL;
    struct hand_over *hand_over = g_new0(struct hand_over, 1);
    json_decref(read_members(&hand_over->stored, hand_over_members, text));
    hand_over->stored.understood &= hand_over->version && hand_over->shape;
    return hand_over;
}

char *hand_over_format(const struct hand_over *hand_over)
{
    json_auto_t *object = write_members(&hand_over->stored, hand_over_members);
    return json_to_text(object);
}

void hand_over_free(struct hand_over *hand_over)
{
    free_members((struct stored *)hand_over, hand_over_members);
}

static void checkpoint_free(struct checkpoint *checkpoint)
{
    free_members(&checkpoint->stored, checkpoint_members);
}

struct checkpoints *checkpoints_new(void)
{
    struct checkpoints *checkpoints = g_new0(struct checkpoints, 1);
    checkpoints->items = ARRAY_OWNING(checkpoint_free);
    return checkpoints;
}

struct checkpoints *checkpoints_parse(const char *text)
{
    if (!text)
        return NULL;
    struct checkpoints *checkpoints = checkpoints_new();
    json_auto_t *object = read_members(&checkpoints->stored, no_members, text);
    const json_t *items = json_object_get(object, "points");
    checkpoints->stored.understood &= json_is_array(items);

    size_t i;
    const json_t *item;
    json_array_foreach (items, i, item) {
        g_autofree char *item_text = json_to_text(item);
        struct checkpoint *checkpoint = g_new0(struct checkpoint, 1);
        json_decref(read_members(&checkpoint->stored, checkpoint_members, item_text));
        checkpoints->stored.understood &= checkpoint->stored.understood && checkpoint->operation && checkpoint->point;
        g_ptr_array_add(checkpoints->items, checkpoint);
    }
    return checkpoints;
}

char *checkpoints_format(const struct checkpoints *checkpoints)
{
    json_auto_t *object = write_members(&checkpoints->stored, no_members);
    json_t *items = json_array();
    json_object_set_new(object, "points", items);
    EACH (const struct checkpoint, checkpoint, checkpoints->items) {
        json_t *item = write_members(&checkpoint->stored, checkpoint_members);
        json_object_del(item, "format");
        json_array_append_new(items, item);
    }
    return checkpoints->items->len > 0 ? json_to_text(object) : NULL;
}

void checkpoints_free(struct checkpoints *checkpoints)
{
    if (checkpoints)
        g_ptr_array_unref(checkpoints->items);
    free_members((struct stored *)checkpoints, no_members);
}

struct wait_record *wait_record_parse(const char *text)
{
    if (!text)
        return NULL;
    struct wait_record *record = g_new0(struct wait_record, 1);
    json_decref(read_members(&record->stored, wait_members, text));
    return record;
}

char *wait_record_format(const struct wait_record *record)
{
    json_auto_t *object = write_members(&record->stored, wait_members);
    return json_to_text(object);
}

void wait_record_free(struct wait_record *record)
{
    free_members((struct stored *)record, wait_members);
}
