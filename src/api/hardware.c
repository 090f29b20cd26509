#include "api/hardware.h"

#include "api/settings.h"
#include "mpi/ledger.h"

static marq_status open_gpu(marq_context *context, int threads, Backend **backend) {
    AGREE(context, gpu_open(comm_local_rank(context->comm), backend, &context->error));
    (*backend)->threads = threads;
    return MARQ_OK;
}

marq_status hardware_open(marq_context *context, const marq_settings *settings, Backend **backend) {
    if (settings->device == MARQ_DEVICE_GPU)
        return open_gpu(context, settings_threads(context, settings), backend);
    return context_agree(context,
                         cpu_open(settings_threads(context, settings), backend, &context->error));
}

void hardware_close(Backend **backend) {
    if (*backend && !(*backend)->device.forsaken)
        (*backend)->close(*backend);
    *backend = NULL;
}

/* Replaces the CPU by a GPU that would finish first, and that every rank can open and use. */
static bool move_to_gpu(marq_context *context, const Workload *workload, Backend **backend) {
    Rates typical = gpu_typical_rates();
    double seconds[] = {workload->seconds(workload->user, &(*backend)->rates, true),
                        workload->seconds(workload->user, &typical, false)};
    if (seconds[0] <= seconds[1]) {
        context_note(context, "device: cpu; a job of this size would not gain from a GPU");
        return false;
    }
    Backend *gpu = NULL;
    if (open_gpu(context, (*backend)->threads, &gpu) != MARQ_OK ||
        workload->ready(workload->user, gpu) != MARQ_OK) {
        context_note(context, "device: cpu; a GPU should be faster, but %s",
                     context->error.message);
        comm_detach(context->comm);
        hardware_close(&gpu);
        return false;
    }
    context_note(context, "device: gpu (%s), which should finish before the CPU would",
                 gpu->device.name);
    hardware_close(backend);
    *backend = gpu;
    return true;
}

marq_status hardware_choose(marq_context *context, const marq_settings *settings,
                            const Workload *workload, Backend **backend) {
    ledger_turn(context->comm, ACTIVITY_OTHER);
    TRY(hardware_open(context, settings, backend));
    if (settings->device == MARQ_DEVICE_AUTO && move_to_gpu(context, workload, backend))
        return MARQ_OK;
    return workload->ready(workload->user, *backend);
}

typedef struct {
    marq_context *context;
    const marq_settings *settings;
    const Job *job;
    Plan *plan;
} Planning;

static double job_seconds(void *user, const Rates *rates, bool on_host) {
    (void)on_host;
    const Planning *planning = user;
    return train_estimate(planning->context->comm, rates, planning->job,
                          planning->settings->solver);
}

static marq_status plan_on(void *user, Backend *backend) {
    const Planning *planning = user;
    marq_context *context = planning->context;
    const marq_settings *settings = planning->settings;
    AGREE(context, comm_attach(context->comm, &backend->device, settings->reduce, &context->error));
    return context_agree(context,
                         train_plan(context->comm, backend, planning->job, settings->solver,
                                    settings->memory, planning->plan, &context->error));
}

marq_status hardware_plan(marq_context *context, const marq_settings *settings, const Job *job,
                          Backend **backend, Plan *plan) {
    Planning planning = {context, settings, job, plan};
    return hardware_choose(context, settings, &(Workload){job_seconds, plan_on, &planning},
                           backend);
}
