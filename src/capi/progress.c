#include "capstan/capi/progress.h"

#include "fields.h"

void progress_read(struct progress *progress, const json_t *annotations)
{
    progress->k8sd_to = dup_entry(annotations, K8SD_TO);
    progress->capstan_to = dup_entry(annotations, CAPSTAN_TO);
    progress->request = operation_record_parse(json_peek_entry(annotations, CAPSTAN_REQUEST), KEY_REQUEST);
    progress->step = operation_record_parse(json_peek_entry(annotations, CAPSTAN_STEP), KEY_STEP);
    progress->maintenance = operation_record_parse(json_peek_entry(annotations, CAPSTAN_MAINTENANCE), KEY_MAINTENANCE);
    progress->catch_up = operation_record_parse(json_peek_entry(annotations, CAPSTAN_CATCH_UP), KEY_CATCH_UP);
    progress->checkpoints = checkpoints_parse(json_peek_entry(annotations, CAPSTAN_CHECKS));
    progress->wait = wait_record_parse(json_peek_entry(annotations, CAPSTAN_WAITING));
    progress->status = dup_entry(annotations, K8SD_STATUS);
    progress->release = dup_entry(annotations, K8SD_RELEASE);
    progress->message = dup_entry(annotations, CAPSTAN_MESSAGE);
}

void progress_clear(struct progress *progress)
{
    g_free(progress->k8sd_to);
    g_free(progress->capstan_to);
    operation_record_free(progress->request);
    operation_record_free(progress->step);
    operation_record_free(progress->maintenance);
    operation_record_free(progress->catch_up);
    checkpoints_free(progress->checkpoints);
    wait_record_free(progress->wait);
    g_free(progress->status);
    g_free(progress->release);
    g_free(progress->message);
}
