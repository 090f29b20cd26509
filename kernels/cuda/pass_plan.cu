/* How many blocks a fit's passes get, and their memory. */
#include "kernels/cuda/pass_plan.cuh"

#include "kernels/cuda/team.cuh"

constexpr int CROWDED_TILES = 8; /* a block's least share, where other fits fill the GPU */
constexpr int SECTOR = 4;        /* doubles that memory moves together */

/* As many blocks as shared memory holds, since they wait at barriers independently, and between
 * them the warps that the registers allow. */
static void plan_tiles(const Gpu *gpu, Work *work) {
    const Fit *fit = &work->fit;
    PassPlan *plan = &work->pass;
    plan->tile_size = tile_features(&fit->network, fit->system) * TILE_STRIDE;
    plan->partial_size = (int)pieces(fit->network.weights + SCORE_ENTRIES, SECTOR) * SECTOR;
    size_t bytes = plan->tile_size * sizeof(double) + STATIC_SHARED;
    plan->on_chip = bytes + sizeof(Work) <= gpu->block_shared;
    int64_t resident =
        plan->on_chip ? gpu->processor_shared / (bytes + work_size(work) * sizeof(double)) : 2;
    int64_t tiles = pieces(larger(fit->train.count, fit->gathered.count), TILE_ROWS) +
                    pieces(fit->validation.count, TILE_ROWS);
    if (!fit->crowded)
        resident = smaller(resident, pieces(tiles, gpu->processors));
    plan->warps = MOST_WARPS;
    /* Where all tiles can be on the GPU at once, none should wait for a second turn. */
    bool at_once = !fit->crowded && tiles <= resident * gpu->processors;
    while (plan->warps > 1 &&
           plan->warps * resident > RESIDENT_WARPS + (at_once ? 0 : RESIDENT_WARPS / 2))
        plan->warps /= 2;
    int64_t blocks =
        smaller(tiles, gpu->processors * smaller(resident, RESIDENT_WARPS / plan->warps));
    if (fit->crowded)
        blocks = smaller(blocks, pieces(tiles, CROWDED_TILES));
    blocks = smaller(blocks, BLOCK_WORKSPACE / larger(plan->partial_size, plan->tile_size));
    plan->blocks = (int)larger(blocks, 1);
}

void plan_tile_memory(const Gpu *gpu, Supply *supply, Work *work) {
    PassPlan *plan = &work->pass;
    plan_tiles(gpu, work);
    if (!plan->on_chip)
        plan->tiles = supply_vector(supply, plan->blocks * plan->tile_size);
}

void plan_passes(const Gpu *gpu, Supply *supply, Work *work) {
    const Fit *fit = &work->fit;
    PassPlan *plan = &work->pass;
    plan_tile_memory(gpu, supply, work);
    plan->parts = plan->blocks;
    plan_layered(gpu, supply, work);
    plan->partials = supply_vector(supply, (int64_t)plan->parts * plan->partial_size);
    if (!is_factored(fit))
        return;
    int64_t tile_factors = factor_features(&fit->network) * TILE_ROWS;
    int64_t tiles = pieces(most_matrix_rows(fit), TILE_ROWS);
    if (fit->system != SYSTEM_DUAL)
        tiles = smaller(tiles, workspace_room(fit, FACTOR_WORKSPACE) / tile_factors);
    tiles = larger(tiles, 1);
    plan->chunk_rows = tiles * TILE_ROWS;
    plan->factors = supply_vector(supply, tiles * tile_factors);
    plan->keeps_trials = fit->follows_trials && fit->system == SYSTEM_NORMAL && !work->legs.rows &&
                         !work->layered.rows && fit->train.count <= plan->chunk_rows;
}
