#include "api/housing.h"

#include <linux/magic.h>
#include <sys/vfs.h>

#include "api/settings.h"
#include "train/room.h"

/* The rest of the memory is the method's. */
static const double ROWS_SHARE = 0.85;

void housing_open(Housing *housing, const marq_context *context, const marq_settings *settings) {
    bool limited = settings->memory > 0 && settings->device != MARQ_DEVICE_GPU;
    housing->pager.folder = settings_scratch(settings);
    housing->threads = settings_threads(context, settings);
    housing->limit = limited ? fmax(FEW_ROW_BYTES, settings->memory / 2) : INFINITY;
}

void housing_close(Housing *housing) {
    pager_close(&housing->pager);
    arena_free(&housing->arena);
}

static bool is_in_memory(const char *folder) {
    struct statfs system;
    return statfs(folder, &system) == 0 && system.f_type == TMPFS_MAGIC;
}

marq_status housing_admit(Housing *housing, const marq_context *context, double bytes,
                          Pager **pager, Error *error) {
    double room = INFINITY;
    if (bytes > FEW_ROW_BYTES)
        room = ROWS_SHARE * room_on_host(context->comm);
    *pager = bytes > fmin(room, housing->limit) ? &housing->pager : NULL;
    housing->limit -= *pager ? 0 : bytes;
    if (bytes > room && is_in_memory(housing->pager.folder))
        return FAILURE(error,
                       "%.0f MB of rows do not fit in a rank's %.0f MB of memory, and %s is in "
                       "memory too; name a folder on a disk with --scratch",
                       bytes / 1e6, room / 1e6, housing->pager.folder);
    return MARQ_OK;
}
