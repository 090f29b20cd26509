#include "api/candidates.h"

#include <string.h>

#include "api/design.h"
#include "api/methods.h"
#include "api/pretraining.h"
#include "api/settings.h"
#include "core/names.h"
#include "core/shuffle.h"
#include "search/widths.h"

enum { LONGEST_SPELLING = 4096 }; /* of all options, for the deepest network */
enum { MOST_DRAWS = 10 * MAX_CANDIDATES };
static const double MAX_GRID = 1e15;
static const char HIDDEN[] = "hidden";

struct marq_variation {
    const struct marq_variation *earlier;
    const char *name, *text;
};

marq_status marq_vary(marq_context *context, marq_settings *settings, const char *name,
                      const char *text) {
    marq_settings tried = *settings;
    TRY(marq_set(context, &tried, name, text));
    if (!(option_find(name)->uses & MARQ_VARIES))
        return BAD_INPUT(&context->error, "a search takes one value of --%s", name);
    struct marq_variation *added = TAKE(&context->texts, struct marq_variation, 1);
    const char *copy = arena_text(&context->texts, text);
    TRY(arena_check(&context->texts, &context->error));
    *added = (struct marq_variation){settings->variations, option_find(name)->name, copy};
    settings->variations = added;
    return MARQ_OK;
}

/* An object with the list of values for each option that has any, in the order of the table. */
static json_t *collect_axes(const marq_settings *settings) {
    json_t *axes = json_object();
    for (const Option *option = OPTIONS; option->name; option++) {
        json_t *values = json_array();
        for (const struct marq_variation *at = settings->variations; at; at = at->earlier)
            if (at->name == option->name)
                json_array_insert_new(values, 0, json_string_nocheck(at->text));
        if (!json_array_size(values) && strcmp(option->name, HIDDEN) == 0 && settings->hidden)
            json_array_append_new(values, json_string_nocheck(settings->hidden));
        if (json_array_size(values))
            json_object_set(axes, option->name, values);
        json_decref(values);
    }
    return axes;
}

static unsigned collect_methods(const marq_settings *settings) {
    unsigned methods = 0, stages = pretraining_stages(settings->pretrain);
    for (const struct marq_variation *at = settings->variations; at; at = at->earlier) {
        if (strcmp(at->name, "method") == 0)
            methods |= METHOD(name_index(METHOD_NAMES, at->text));
        if (strcmp(at->name, "pretrain") == 0)
            stages |= pretraining_stages(at->text);
    }
    return stages | (methods ? methods : METHOD(settings->method));
}

/* How many points of its axis a value stands for. */
static marq_status count_points(const char *name, const json_t *value, double *count,
                                Error *error) {
    *count = 1;
    return strcmp(name, HIDDEN) == 0 ? widths_count(json_string_value(value), count, error)
                                     : MARQ_OK;
}

static marq_status measure_axis(const char *name, const json_t *values, double *size,
                                Error *error) {
    *size = 0;
    for (size_t i = 0; i < json_array_size(values); i++) {
        double count = 0;
        TRY(count_points(name, json_array_get(values, i), &count, error));
        *size += count;
    }
    return MARQ_OK;
}

static marq_status set_point(marq_settings *settings, const char *name, const json_t *values,
                             int64_t point, Arena *arena, Error *error) {
    const json_t *value = NULL;
    double count = 0;
    for (size_t i = 0; point >= (int64_t)count; i++) {
        point -= (int64_t)count;
        value = json_array_get(values, i);
        TRY(count_points(name, value, &count, error));
    }
    if (strcmp(name, HIDDEN) != 0)
        return settings_set(settings, option_find(name), json_string_value(value), arena, error);
    char *widths = arena_text(arena, json_string_value(value));
    TRY(arena_check(arena, error));
    widths_at(json_string_value(value), point, widths);
    settings->hidden = strcmp(widths, "0") == 0 ? "none" : widths;
    return MARQ_OK;
}

typedef struct {
    const marq_settings *base;
    json_t *axes;
    json_t *seen; /* has a key for each candidate so far */
    Candidates *candidates;
    Arena *arena;
    unsigned methods; /* the METHOD bits of all candidates */
} Grid;

static marq_status add_point(Grid *grid, int64_t point, Error *error) {
    Candidates *candidates = grid->candidates;
    marq_settings *settings = &candidates->settings[candidates->count];
    *settings = *grid->base;
    const char *name = NULL;
    json_t *values = NULL;
    json_object_foreach(grid->axes, name, values) {
        double size = 0;
        TRY(measure_axis(name, values, &size, error));
        TRY(set_point(settings, name, values, point % (int64_t)size, grid->arena, error));
        point /= (int64_t)size;
    }
    if (pretraining_alone(settings))
        return BAD_INPUT(error,
                         "a search compares errors on a target, so --target none is for train");
    unsigned modes = json_object_get(candidates->varied, "mode") ? MAPS : methods_used(settings);
    TRY(methods_check(settings, settings->map ? modes : grid->methods, error));
    if (candidates->count == 0)
        candidates->first = *settings;
    methods_settle(settings);
    TRY(candidate_blame(candidates, candidates->count, design_check(settings, error), error));
    char key[LONGEST_SPELLING];
    settings_spell(settings, grid->axes, key, sizeof key);
    if (!json_object_get(grid->seen, key))
        candidates->count++;
    return json_object_set_new_nocheck(grid->seen, key, json_null()) == 0
               ? MARQ_OK
               : FAILURE(error, "out of memory");
}

static marq_status measure_grid(Grid *grid, double *points, Error *error) {
    const char *name = NULL;
    json_t *values = NULL;
    *points = 1;
    json_object_foreach(grid->axes, name, values) {
        double size = 0;
        TRY(measure_axis(name, values, &size, error));
        *points *= size;
        if (size > 1)
            json_object_set(grid->candidates->varied, name, values);
    }
    if (*points > MAX_GRID)
        return BAD_INPUT(error,
                         "the grid has %.3g candidates; the limit is %.0e, for --samples too",
                         *points, MAX_GRID);
    return MARQ_OK;
}

static marq_status fill_grid(Grid *grid, Error *error) {
    double points = 0;
    TRY(measure_grid(grid, &points, error));
    int64_t samples = grid->base->samples, all = (int64_t)points;
    int64_t wanted = samples ? smaller(samples, all) : all;
    if (wanted > MAX_CANDIDATES)
        return BAD_INPUT(
            error,
            "that is %.0f candidates, and the limit is %d; use steps in the ranges, or "
            "a random sample with --samples",
            (double)wanted, MAX_CANDIDATES);
    grid->candidates->settings = TAKE(grid->arena, marq_settings, wanted);
    TRY(arena_check(grid->arena, error));
    Shuffle order = shuffle_make(all, (Random){(uint64_t)grid->base->seed, RANDOM_CANDIDATES, 0});
    /* A grid that is nearly all repeats must not be searched for ever. */
    for (int64_t i = 0; i < smaller(all, MOST_DRAWS) && grid->candidates->count < wanted; i++)
        TRY(add_point(grid, wanted < all ? shuffle_at(&order, i) : i, error));
    return MARQ_OK;
}

marq_status candidates_list(const marq_settings *settings, Arena *arena, Candidates *candidates,
                            Error *error) {
    *candidates = (Candidates){.varied = json_object()};
    Grid grid = {settings, collect_axes(settings),   json_object(), candidates,
                 arena,    collect_methods(settings)};
    marq_status status = grid.axes && grid.seen && candidates->varied
                             ? fill_grid(&grid, error)
                             : FAILURE(error, "out of memory");
    json_decref(grid.axes);
    json_decref(grid.seen);
    return status;
}

marq_status candidate_blame(const Candidates *candidates, int candidate, marq_status status,
                            Error *error) {
    if (status == MARQ_OK || json_object_size(candidates->varied) == 0)
        return status;
    Error cause = *error;
    char options[sizeof error->message / 2];
    settings_spell(&candidates->settings[candidate], candidates->varied, options, sizeof options);
    error_set(error, "the candidate with %s: %s", options, cause.message);
    return status;
}
