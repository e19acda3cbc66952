#include "capstan/capi/progress.h"

#include "fields.h"

void progress_read(struct progress *progress, const json_t *annotations)
{
    progress->k8sd_to = dup_entry(annotations, K8SD_TO);
    progress->capstan_to = dup_entry(annotations, CAPSTAN_TO);
    progress->request = operation_record_parse(json_peek_entry(annotations, CAPSTAN_REQUEST), false);
    progress->step = operation_record_parse(json_peek_entry(annotations, CAPSTAN_STEP), true);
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
    g_free(progress->status);
    g_free(progress->release);
    g_free(progress->message);
}
