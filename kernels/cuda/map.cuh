/* Kohonen maps on a GPU: what map_batch.cu takes from map_search.cu and map_online.cu. */
#ifndef MARQ_CUDA_MAP_CUH
#define MARQ_CUDA_MAP_CUH

#include "kernels/cuda/gpu.cuh"

int64_t map_search_bytes(const Gpu *gpu, const DeviceMap *map);
void map_search_load(Gpu *gpu);
void map_search(Backend *backend, const DeviceMap *map, int64_t count, bool seconds);

int64_t map_online_bytes();
void map_online_load(Gpu *gpu);
void map_online(Backend *backend, const DeviceMap *map, int64_t count);

MapOperations gpu_maps();

#endif
