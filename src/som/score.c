#include "som/score.h"

enum { HOST_CHUNK_CELLS = 1 << 20, GPU_CHUNK_CELLS = 1 << 23, MOST_CHUNK_ROWS = 1 << 16 };
/* Rows may lie far beyond the codes, which are means of them. */
static const double HEADROOM = 64;

static Replica describe(Backend *backend, const Model *model, int64_t rows) {
    Replica replica = replica_describe(backend, model, FOR_SCORING);
    int64_t cells = backend->device.is_host ? HOST_CHUNK_CELLS : GPU_CHUNK_CELLS;
    replica.map.capacity =
        larger(1, smaller(smaller(rows, MOST_CHUNK_ROWS), cells / model->network.inputs));
    return replica;
}

double finder_bytes(Backend *backend, const Model *model, int64_t rows) {
    return replica_bytes(describe(backend, model, rows));
}

marq_status finder_open(Finder *finder, Backend *backend, const Model *model, int64_t rows,
                        Error *error) {
    Replica *replica = &finder->replica;
    *replica = describe(backend, model, rows);
    int64_t capacity = replica->map.capacity;
    finder->matches = TAKE(&replica->arena, Match, capacity);
    finder->list = TAKE(&replica->arena, int64_t, capacity);
    for (int k = 0; k < 2; k++)
        finder->keys[k] = TAKE(&replica->arena, uint64_t, capacity);
    TRY(replica_open(replica, HEADROOM * codes_extent(model), error));
    replica_put_codes(replica);
    return MARQ_OK;
}

void finder_close(Finder *finder) {
    replica_close(&finder->replica);
    *finder = (Finder){0};
}

/* The chunk of rows that is being matched. */
typedef struct {
    Finder *finder;
    const Rows *rows;
    int64_t first;
    bool seconds;
    bool gaps[MOST_ROW_PARTS];
} Chunk;

static void mark_rows(void *job, int part, int64_t first, int64_t end) {
    Chunk *chunk = job;
    bool gaps = false;
    for (int64_t n = first; n < end; n++) {
        double extent = counted_extent(chunk->finder->replica.model, chunk->rows, n, &gaps);
        chunk->finder->matches[n - chunk->first] = (Match){extent >= 0 ? 0 : -1, -1, NAN};
    }
    chunk->gaps[part] |= gaps;
}

/* Lists the rows that can have a winner, and gives those their place in the list as `node`. */
static int64_t list_chunk(Chunk *chunk, int64_t count) {
    Finder *finder = chunk->finder;
    replica_share(&finder->replica, chunk->rows, chunk->first, count, mark_rows, chunk);
    finder->replica.map.gaps = memchr(chunk->gaps, true, sizeof chunk->gaps) != NULL;
    int listed = 0;
    for (int64_t n = 0; n < count; n++) {
        if (finder->matches[n].node < 0)
            continue;
        finder->matches[n].node = listed;
        finder->list[listed++] = stored_row(chunk->rows, chunk->first + n);
    }
    return listed;
}

static marq_status find_keys(Finder *finder, int64_t count, bool seconds, Error *error) {
    Backend *backend = finder->replica.backend;
    const DeviceMap *map = &finder->replica.map;
    for (int k = 0; k <= seconds && count > 0; k++) {
        backend->maps.search(backend, map, count, k);
        backend->device.download(&backend->device, finder->keys[k], k ? map->seconds : map->winners,
                                 count * sizeof(uint64_t));
    }
    return device_status(&backend->device, error);
}

static void finish_matches(void *job, int part, int64_t first, int64_t end) {
    (void)part;
    const Chunk *chunk = job;
    const Finder *finder = chunk->finder;
    const Replica *replica = &finder->replica;
    int64_t inputs = replica->map.inputs;
    for (int64_t n = first; n < end; n++) {
        Match *match = &finder->matches[n - chunk->first];
        int at = match->node;
        if (at < 0)
            continue;
        match->node = key_node(finder->keys[0][at]);
        match->second = chunk->seconds ? key_node(finder->keys[1][at]) : -1;
        match->distance = replica_distance(replica, chunk->rows->inputs + finder->list[at] * inputs,
                                           replica->model->map.codes + match->node * inputs);
    }
}

marq_status finder_match(Finder *finder, const Rows *rows, int64_t first, int64_t count,
                         bool seconds, Error *error) {
    Replica *replica = &finder->replica;
    Chunk chunk = {finder, rows, first, .seconds = seconds};
    Rows listed = {list_chunk(&chunk, count), .inputs = rows->inputs, .index = finder->list,
                   .pager = rows->pager};
    replica_put_rows(replica, (Berth){replica->map.rows, NULL}, &listed, 0, listed.count);
    TRY(find_keys(finder, listed.count, seconds, error));
    if (!device_gives_up(&replica->backend->device))
        replica_share(replica, rows, first, count, finish_matches, &chunk);
    return MARQ_OK;
}

static void add_match(Finder *finder, Match match, double weight, double class) {
    const Model *model = finder->replica.model;
    finder->sums.rows++;
    finder->sums.mass += weight;
    finder->sums.distance += weight * match.distance;
    finder->sums.torn += lattice_touches(model->map.lattice, match.node, match.second) ? 0 : weight;
    if (finder->hits)
        finder->hits[match.node] += weight;
    if (isnan(class))
        return;
    finder->sums.labelled += weight;
    if (finder->votes)
        finder->votes[(int64_t)match.node * model_classes(model) + (int)class] += weight;
    else
        finder->sums.right +=
            model->map.labels && model->map.labels[match.node] == class ? weight : 0;
}

marq_status finder_add(Finder *finder, const Rows *rows, Error *error) {
    bool classes = rows->targets && finder->replica.model->target_count;
    for (int64_t first = 0, count = 0; first < rows->count; first += count) {
        count = smaller(finder->replica.map.capacity, rows->count - first);
        TRY(finder_match(finder, rows, first, count, true, error));
        if (device_gives_up(&finder->replica.backend->device))
            break;
        for (int64_t n = first; n < first + count; n++)
            if (finder->matches[n - first].node >= 0)
                add_match(finder, finder->matches[n - first], rows_weight(rows, n),
                          classes ? rows->targets[stored_row(rows, n)] : NAN);
        rows_leave(rows, first, first + count);
    }
    return MARQ_OK;
}

marq_scores finder_scores(Comm *comm, Finder *finder) {
    comm_reduce(comm, &finder->sums.rows, sizeof finder->sums / sizeof(double), COMM_SUM);
    double error = finder->sums.distance / finder->sums.mass;
    return (marq_scores){.rows = (int64_t)finder->sums.rows,
                         .loss = error,
                         .rmse = NAN,
                         .r2 = NAN,
                         .relative_error = NAN,
                         .accuracy = finder->sums.right / finder->sums.labelled,
                         .quantization_error = error,
                         .topographic_error = finder->sums.torn / finder->sums.mass};
}

marq_status som_score(Comm *comm, Backend *backend, const Model *model, const Rows *rows,
                      marq_scores *scores, Error *error) {
    Finder finder = {0};
    marq_status status = finder_open(&finder, backend, model, rows->count, error);
    if (status == MARQ_OK)
        status = finder_add(&finder, rows, error);
    *scores = finder_scores(comm, &finder);
    finder_close(&finder);
    return comm_agree(comm, status, error);
}

/* On a small torus, two steps can lead to the same node. */
static int list_neighbors(Lattice lattice, int node, int *neighbors) {
    int count = 0, width = lattice.width, height = lattice.height;
    for (int step = 0; step < 9; step++) {
        int other = (node / width + step / 3 - 1 + height) % height * width +
                    (node % width + step % 3 - 1 + width) % width;
        bool fresh = lattice_touches(lattice, node, other);
        for (int i = 0; i < count; i++)
            fresh &= neighbors[i] != other;
        if (fresh)
            neighbors[count++] = other;
    }
    return count;
}

static void measure_heights(const Replica *replica, const Map *map) {
    int64_t inputs = replica->map.inputs;
    for (int node = 0; node < lattice_nodes(map->lattice); node++) {
        int neighbors[MOST_NEIGHBORS], count = list_neighbors(map->lattice, node, neighbors);
        for (int i = 0; i < count; i++)
            map->u_matrix[node] += replica_distance(replica, map->codes + node * inputs,
                                                    map->codes + neighbors[i] * inputs) /
                                   count;
    }
}

/* A tie goes to the first class. Returns the weight of the rows that have their node's label. */
static double elect_labels(const Map *map, const double *votes, int classes) {
    double right = 0;
    for (int node = 0; node < lattice_nodes(map->lattice); node++, votes += classes) {
        int best = 0;
        for (int k = 1; k < classes; k++)
            best = votes[k] > votes[best] ? k : best;
        map->labels[node] = votes[best] > 0 ? best : -1;
        right += votes[best];
    }
    return right;
}

static marq_status count_hits(Finder *finder, Backend *backend, Model *model, const Rows *rows,
                              Error *error) {
    int64_t nodes = lattice_nodes(model->map.lattice);
    TRY(finder_open(finder, backend, model, rows->count, error));
    model->map.u_matrix = TAKE(&model->arena, double, nodes);
    model->map.hits = finder->hits = TAKE(&model->arena, double, nodes);
    if (model->target_count) {
        model->map.labels = TAKE(&model->arena, int, nodes);
        finder->votes = TAKE(&finder->replica.arena, double, nodes *model_classes(model));
    }
    TRY(arena_check(&model->arena, error));
    TRY(arena_check(&finder->replica.arena, error));
    measure_heights(&finder->replica, &model->map);
    return finder_add(finder, rows, error);
}

marq_status som_describe(Comm *comm, Backend *backend, Model *model, const Rows *rows,
                         marq_scores *scores, Error *error) {
    Finder finder = {0};
    int64_t nodes = lattice_nodes(model->map.lattice);
    marq_status status = comm_agree(comm, count_hits(&finder, backend, model, rows, error), error);
    if (status == MARQ_OK) {
        *scores = finder_scores(comm, &finder);
        comm_reduce(comm, finder.hits, nodes, COMM_SUM);
    }
    if (status == MARQ_OK && finder.votes) {
        int classes = model_classes(model);
        comm_reduce(comm, finder.votes, nodes * classes, COMM_SUM);
        scores->accuracy = elect_labels(&model->map, finder.votes, classes) / finder.sums.labelled;
    }
    finder_close(&finder);
    return status;
}
