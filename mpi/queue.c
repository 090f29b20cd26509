#include "mpi/queue.h"

#include <stdlib.h>

#include "core/clock.h"
#include "core/portable.h"
#include "mpi/state.h"

/* Mail between two ranks arrives in order, so nothing is in flight after a LEAVE and its answer. */
typedef enum { ASK, RUN, RESULT, HALT, LEAVE } Tag;

/* Cheap jobs go out in runs, to save round trips. A run is at most this long, and at most this
 * part of a group's share of the work that is left, so that all groups finish together. */
enum { LONGEST_RUN = 32, RUNS_PER_SHARE = 8, OUTBOX_SIZE = 64 };

typedef struct {
    int64_t next, end, stride;
} Run;

struct Queue {
    Comm *comm;
    Work work;
    int groups;
    Run run; /* this group's jobs in hand */
    bool halted, dry;
    bool asking; /* rank 0 has not answered yet */
    int left;    /* LEAVEs received */

    int64_t undealt; /* on rank 0: the first job that no group has */
    double undealt_cost;
    void *inbox;

    MPI_Request sends[OUTBOX_SIZE];
    void *outbox[OUTBOX_SIZE];
};

bool queue_allows_threads(const Comm *comm) {
    int level = MPI_THREAD_SERIALIZED;
    if (comm->size > 1)
        MPI_Query_thread(&level);
    return level >= MPI_THREAD_SERIALIZED;
}

static void deal(Queue *queue) {
    const Work *work = &queue->work;
    queue->undealt = smaller(work->count, work->dealt * queue->groups);
    queue->run = (Run){queue->comm->rank / work->ranks, queue->undealt, queue->groups};
    queue->dry = queue->undealt == work->count;
    for (int64_t job = queue->undealt; queue->comm->rank == 0 && job < work->count; job++)
        queue->undealt_cost += work->costs[job];
}

marq_status queue_open(Comm *comm, const Work *work, Queue **opened, Error *error) {
    Queue *queue = malloc(sizeof *queue);
    void *inbox = malloc(comm->rank == 0 ? work->most_bytes + sizeof(Run) : sizeof(Run));
    marq_status status =
        comm_agree(comm, queue && inbox ? MARQ_OK : FAILURE(error, "out of memory"), error);
    *opened = NULL;
    if (!queue || !inbox || status != MARQ_OK) {
        free(queue);
        free(inbox);
        return status;
    }
    *queue = (Queue){comm, *work, .groups = comm->size / work->ranks, .inbox = inbox};
    deal(queue);
    *opened = queue;
    return MARQ_OK;
}

static Run next_run(Queue *queue) {
    const Work *work = &queue->work;
    Run run = {queue->undealt, queue->undealt, 1};
    int64_t last = queue->halted ? run.next : smaller(work->count, run.next + LONGEST_RUN);
    double room = queue->undealt_cost / (RUNS_PER_SHARE * queue->groups);
    for (; run.end < last && (run.end == run.next || work->costs[run.end] <= room); run.end++) {
        room -= work->costs[run.end];
        queue->undealt_cost -= work->costs[run.end];
    }
    queue->undealt = run.end;
    return run;
}

/* Such short messages are buffered, so this does not wait for the receiver. */
static void send_short(const Queue *queue, int rank, Tag tag, const Run *run) {
    MPI_Send(run, run ? (int)sizeof *run : 0, MPI_BYTE, rank, (int)tag, queue->comm->world);
}

static void tell_groups(const Queue *queue, Tag tag) {
    for (int group = 1; group < queue->groups; group++)
        send_short(queue, group * queue->work.ranks, tag, NULL);
}

void queue_halt(Queue *queue) {
    if (queue->halted)
        return;
    queue->halted = true;
    if (queue->comm->rank == 0)
        tell_groups(queue, HALT);
    else
        send_short(queue, 0, HALT, NULL);
}

static void hold(Queue *queue, Run run) {
    queue->run = run;
    queue->dry = run.next == run.end;
    queue->asking = false;
}

static void read_letter(Queue *queue, Tag tag, int sender, size_t bytes) {
    if (tag == ASK) {
        Run run = next_run(queue);
        send_short(queue, sender, RUN, &run);
    } else if (tag == RUN) {
        hold(queue, *(const Run *)queue->inbox);
    } else if (tag == RESULT) {
        queue->work.receive(queue->work.user, queue->inbox, bytes);
    } else if (tag == LEAVE) {
        queue->left++;
    } else if (queue->comm->rank == 0) {
        queue_halt(queue);
    } else {
        queue->halted = true;
    }
}

static bool fetch_letter(Queue *queue) {
    MPI_Status letter;
    int arrived = 0, bytes = 0;
    /* A probe that finds nothing moves mail in, for the next one to find. */
    for (int probe = 0; probe < 2 && !arrived; probe++)
        MPI_Iprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, queue->comm->world, &arrived, &letter);
    if (!arrived)
        return false;
    MPI_Get_count(&letter, MPI_BYTE, &bytes);
    MPI_Recv(queue->inbox, bytes, MPI_BYTE, letter.MPI_SOURCE, letter.MPI_TAG, queue->comm->world,
             MPI_STATUS_IGNORE);
    read_letter(queue, (Tag)letter.MPI_TAG, letter.MPI_SOURCE, (size_t)bytes);
    return true;
}

static bool is_delivered(Queue *queue, int slot) {
    int done = 1;
    if (queue->outbox[slot])
        MPI_Test(&queue->sends[slot], &done, MPI_STATUS_IGNORE);
    if (done) {
        free(queue->outbox[slot]);
        queue->outbox[slot] = NULL;
    }
    return done;
}

bool queue_attend(Queue *queue) {
    while (queue->groups > 1 && fetch_letter(queue))
        continue;
    return queue->halted;
}

static bool is_answered(void *user) {
    Queue *queue = user;
    queue_attend(queue);
    return !queue->asking;
}

static void refill(Queue *queue) {
    if (queue->comm->rank == 0) {
        hold(queue, next_run(queue));
        return;
    }
    send_short(queue, 0, ASK, NULL);
    queue->asking = true;
    comm_await(queue->comm, is_answered, queue);
}

int64_t queue_take(Queue *queue) {
    Run *run = &queue->run;
    if (!queue_attend(queue) && run->next >= run->end && !queue->dry)
        refill(queue);
    if (queue->halted || run->next >= run->end)
        return -1;
    run->next += run->stride;
    return run->next - run->stride;
}

static int count_undelivered(Queue *queue) {
    int count = 0;
    for (int slot = 0; slot < OUTBOX_SIZE; slot++)
        count += !is_delivered(queue, slot);
    return count;
}

static bool has_room(void *queue) {
    return count_undelivered(queue) < OUTBOX_SIZE;
}

void queue_give(Queue *queue, void *result, size_t bytes) {
    if (queue->comm->rank == 0) {
        queue->work.receive(queue->work.user, result, bytes);
        free(result);
        return;
    }
    comm_await(queue->comm, has_room, queue);
    int slot = 0;
    while (queue->outbox[slot])
        slot++;
    queue->outbox[slot] = result;
    MPI_Isend(result, (int)bytes, MPI_BYTE, 0, RESULT, queue->comm->world, &queue->sends[slot]);
}

static bool may_leave(void *user) {
    Queue *queue = user;
    queue_attend(queue);
    return queue->left == (queue->comm->rank == 0 ? queue->groups - 1 : 1) &&
           count_undelivered(queue) == 0;
}

static void leave(Queue *queue) {
    if (queue->comm->rank != 0)
        send_short(queue, 0, LEAVE, NULL);
    comm_await(queue->comm, may_leave, queue);
    if (queue->comm->rank == 0)
        tell_groups(queue, LEAVE);
}

bool queue_close(Queue *queue) {
    Comm *comm = queue->comm;
    bool halted = true;
    if (!comm->abandoned) {
        Activity before = ledger_communicate(comm);
        if (comm->rank % queue->work.ranks == 0)
            leave(queue);
        ledger_turn(comm, before);
        comm_rest(comm);
        halted = queue->halted;
        comm_broadcast(comm, &halted, sizeof halted);
    }
    free(queue->inbox);
    free(queue);
    return halted;
}
