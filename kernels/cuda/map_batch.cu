/* A batch epoch's sums and their smoothing. The sums are exact, so atomic additions in any order
 * give the same bits. */
#include "kernels/cuda/instructions.cuh"
#include "kernels/cuda/map.cuh"

#define SMOOTH_RUN 2
#include "kernels/map_sums.h"

constexpr int THREADS = 256, BLOCKS_EACH = 8;

/* A warp takes a row at a time. */
static __global__ void gather_rows(DeviceMap map, int64_t count) {
    follow_previous_kernel();
    int lane = threadIdx.x % 32;
    double travel = 0;
    for (int64_t row = (blockIdx.x * THREADS + threadIdx.x) / 32; row < count;
         row += gridDim.x * THREADS / 32) {
        const float *cells = map.rows + row * map_stride(&map);
        double *sums = map.sums + (int64_t)key_node(map.winners[row]) * map_columns(&map);
        double weight = row_weight(&map, row);
        for (int i = lane; i < map.inputs; i += 32) {
            float cell = cells[i];
            atomicAdd(sums + i, value_term(&map, weight, cell));
            if (map.gaps ? !isnan(cell) : i == 0)
                atomicAdd(sums + map.inputs + i, weight);
        }
        travel += travel_term(&map, row);
    }
    if (lane == 0)
        atomicAdd(map.travel, travel);
}

static __global__ void smooth_sums(DeviceMap map, SmoothStage stage) {
    follow_previous_kernel();
    int runs = map_columns(&map) / SMOOTH_RUN;
    int64_t at = (int64_t)blockIdx.x * THREADS + threadIdx.x;
    if (at / runs < smooth_items(&map, stage))
        smooth_item(&map, stage, (int)(at / runs), (int)(at % runs) * SMOOTH_RUN);
}

static void gather(Backend *backend, const DeviceMap *map, int64_t count) {
    Gpu *gpu = (Gpu *)backend;
    int64_t blocks = smaller(pieces(count, THREADS / 32), BLOCKS_EACH * gpu->processors);
    launch(gpu, gather_rows, {blocks, 1, THREADS, 0}, *map, count);
}

static void smooth(Backend *backend, const DeviceMap *map) {
    for (int stage = 0; stage < SMOOTH_STAGES; stage++) {
        int64_t runs =
            (int64_t)smooth_items(map, (SmoothStage)stage) * map_columns(map) / SMOOTH_RUN;
        launch((Gpu *)backend, smooth_sums, {pieces(runs, THREADS), 1, THREADS, 0}, *map,
               (SmoothStage)stage);
    }
}

static int64_t workspace_bytes(const Backend *backend, const DeviceMap *map, bool online) {
    return online ? map_online_bytes() : map_search_bytes((const Gpu *)backend, map);
}

static void prepare(Backend *backend) {
    Gpu *gpu = (Gpu *)backend;
    load_kernel(gpu, gather_rows);
    load_kernel(gpu, smooth_sums);
    map_search_load(gpu);
    map_online_load(gpu);
}

MapOperations gpu_maps() {
    return {workspace_bytes, prepare, map_search, gather, smooth, map_online};
}
