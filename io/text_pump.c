/* Each piece is parsed as if a record began with it, with the codings that were known some pieces
 * ago. When its turn comes, it is parsed again if either was wrong, or if it has a fault, whose
 * line is only then known. */
#include "io/text_pump.h"

#include <pthread.h>

#include "core/portable.h"

/* More threads would only wait for the disk. Each needs memory for several rows. */
enum { MOST_THREADS = 16, MOST_COLUMNS_IN_HAND = 1 << 19 };
/* They let the other threads go on while one waits for the disk or for a core. */
enum { SPARE_SLOTS = 14 };

typedef struct Slot {
    Piece piece;
    bool ready, parsed;
    marq_status read;
    Error error;
} Slot;

typedef struct {
    Pump *pump;
    Taker taker;
    Mark *at; /* the next piece to be taken */
    Error *error;

    pthread_mutex_t lock; /* over at->piece, the slots' `ready`, and the rest */
    pthread_cond_t work;
    int64_t next, end; /* of the pieces to be read */
    bool reading, taking;
    marq_status status;
} Run;

marq_status pump_open(Pump *pump, int threads, Arena *arena, Error *error) {
    int width = pump->grammar.source->column_count;
    int in_hand = MOST_COLUMNS_IN_HAND / width;
    threads = (int)smaller(smaller(threads, MOST_THREADS), in_hand);
    pump->threads = (int)larger(1, smaller(threads, pump->feed.pieces));
    int count = pump->threads == 1 ? 1 : (int)smaller(pump->threads + SPARE_SLOTS, in_hand * 3 / 2);
    pump->slots = TAKE(arena, Slot, count);
    TRY(arena_check(arena, error));
    for (; pump->slot_count < count; pump->slot_count++)
        TRY(piece_open(&pump->slots[pump->slot_count].piece, width, arena, error));
    return MARQ_OK;
}

void pump_rest(Pump *pump) {
    for (int s = 0; s < pump->slot_count; s++)
        piece_close(&pump->slots[s].piece);
    bytes_free(&pump->carry);
}

void pump_close(Pump *pump) {
    pump_rest(pump);
    feed_close(&pump->feed);
}

static Slot *slot_of(const Run *run, int64_t piece) {
    return &run->pump->slots[piece % run->pump->slot_count];
}

static void update_codings(const Run *run, Piece *piece) {
    const Survey *survey = run->taker.survey;
    memcpy(piece->survey.codings, survey->codings, survey->width * sizeof(Coding));
}

static bool is_void(const Lines *lines) {
    return lines->start == lines->end && !lines->last;
}

static marq_status parse_again(const Run *run, Piece *piece) {
    update_codings(run, piece);
    if (piece_parse(piece, &run->pump->grammar, 0, run->error) == MARQ_OK)
        return MARQ_OK;
    marq_status status = piece_parse(piece, &run->pump->grammar, run->at->line, run->error);
    return status == MARQ_OK ? MARQ_FAILED : status; /* memory ran out, and came back */
}

static marq_status settle(const Run *run, Slot *slot) {
    Piece *piece = &slot->piece;
    Bytes *carry = &run->pump->carry;
    if (carry->size > 0)
        TRY(lines_prepend(&piece->lines, carry->data, carry->size, run->error));
    if (carry->size > 0 || !slot->parsed)
        TRY(parse_again(run, piece));
    if (!survey_agrees(run->taker.survey, &piece->survey))
        TRY(parse_again(run, piece));
    carry->size = 0;
    return bytes_add(carry, piece->rest, (size_t)(piece->lines.end - piece->rest), run->error);
}

/* Parsing such a piece with all that it carries on from would take quadratic time. */
static bool lies_within_quotes(const Bytes *carry, const Lines *lines) {
    size_t size = (size_t)(lines->end - lines->start);
    return carry->size > 0 && carry->size + size <= MAX_LINE && !lines->raw && !lines->last &&
           !memchr(lines->start, '"', size);
}

static marq_status take(const Run *run, Slot *slot) {
    Piece *piece = &slot->piece;
    if (slot->read != MARQ_OK)
        *run->error = slot->error;
    if (slot->read != MARQ_OK || is_void(&piece->lines))
        return slot->read;
    Bytes *carry = &run->pump->carry;
    const Lines *lines = &piece->lines;
    if (lies_within_quotes(carry, lines))
        return bytes_add(carry, lines->start, (size_t)(lines->end - lines->start), run->error);
    Mark at = *run->at;
    at.piece = carry->size > 0 ? -1 : at.piece;
    TRY(settle(run, slot));
    TRY(run->taker.take(run->taker.user, piece, at, run->error));
    run->at->row += piece->survey.tally.rows;
    run->at->line += piece->survey.tally.lines;
    update_codings(run, piece);
    return MARQ_OK;
}

/* These three are entered and left with the lock held. */
static void take_next(Run *run, Slot *slot) {
    run->taking = true;
    pthread_mutex_unlock(&run->lock);
    marq_status status = take(run, slot);
    pthread_mutex_lock(&run->lock);
    run->status = status;
    run->taking = slot->ready = false;
    run->at->piece++;
    pthread_cond_signal(&run->work);
}

static void read_piece(Run *run, int64_t piece, Slot *slot) {
    Feed *feed = &run->pump->feed;
    run->reading = !feed->seekable;
    pthread_mutex_unlock(&run->lock);
    int64_t steps = run->pump->steps, place = steps ? (feed->pieces - 1) * piece / steps : piece;
    slot->read = feed_read(feed, place, &slot->piece.lines, &slot->error);
    pthread_mutex_lock(&run->lock);
    if (slot->read != MARQ_OK || slot->piece.lines.last)
        run->end = smaller(run->end, piece + 1);
    if (run->reading)
        pthread_cond_signal(&run->work);
    run->reading = false;
}

static void parse_next(Run *run) {
    int64_t piece = run->next++;
    Slot *slot = slot_of(run, piece);
    read_piece(run, piece, slot);
    pthread_mutex_unlock(&run->lock);
    slot->parsed = slot->read == MARQ_OK && !is_void(&slot->piece.lines) &&
                   piece_parse(&slot->piece, &run->pump->grammar, 0, &slot->error) == MARQ_OK;
    pthread_mutex_lock(&run->lock);
    slot->ready = true;
}

/* Whichever thread finds the next piece ready takes it, so none waits for another to wake. */
static void work(Run *run) {
    pthread_mutex_lock(&run->lock);
    while (run->status == MARQ_OK && run->at->piece < run->end) {
        Slot *due = slot_of(run, run->at->piece);
        if (due->ready && !run->taking)
            take_next(run, due);
        else if (!run->reading &&
                 run->next < smaller(run->end, run->at->piece + run->pump->slot_count))
            parse_next(run);
        else
            pthread_cond_wait(&run->work, &run->lock);
    }
    pthread_cond_broadcast(&run->work);
    pthread_mutex_unlock(&run->lock);
}

marq_status pump_run(Pump *pump, Mark *at, int64_t end, Taker taker, Error *error) {
    Run run = {pump,
               taker,
               at,
               error,
               PTHREAD_MUTEX_INITIALIZER,
               PTHREAD_COND_INITIALIZER,
               .next = at->piece,
               .end = end};
    pump->carry.size = 0;
    for (int s = 0; s < pump->slot_count; s++) {
        pump->slots[s].ready = false;
        update_codings(&run, &pump->slots[s].piece);
    }
#pragma omp parallel num_threads(pump->threads) if (end - at->piece > 1)
    work(&run);
    return run.status;
}
