#include "kernels/pairs.h"

static PairSide pair_side(int left, int left_count, int right, int right_count, bool symmetric) {
    return (PairSide){.left = left,
                      .right = right,
                      .right_count = right_count,
                      .symmetric = symmetric,
                      .count =
                          symmetric ? triangle(left_count) : (int64_t)left_count * right_count};
}

static PairBlock layers_block(const Network *network, const Layer *left, const Layer *right) {
    return (PairBlock){.deltas = pair_side(network->all_inputs + left->first_output, left->outputs,
                                           network->all_inputs + right->first_output,
                                           right->outputs, left == right),
                       .inputs = pair_side(left->first_input, left->inputs + 1, right->first_input,
                                           right->inputs + 1, left == right)};
}

static PairBlock gradient_block(const Network *network, const Layer *layer) {
    int residual = network->all_inputs + network->all_outputs;
    int ones = network->inputs;
    return (PairBlock){.deltas = pair_side(network->all_inputs + layer->first_output,
                                           layer->outputs, residual, 1, false),
                       .inputs = pair_side(layer->first_input, layer->inputs + 1, ones, 1, false)};
}

int pair_block_count(const Fit *fit) {
    int depth = fit->network.depth;
    return (int)triangle(depth) + (fit->system == SYSTEM_NORMAL ? depth : 0);
}

void pair_blocks(const Fit *fit, PairBlock *blocks) {
    const Network *network = &fit->network;
    int count = 0;
    for (int l = 0; l < network->depth; l++)
        for (int m = 0; m <= l; m++)
            blocks[count++] = layers_block(network, &network->layer[l], &network->layer[m]);
    for (int l = 0; count < pair_block_count(fit); l++)
        blocks[count++] = gradient_block(network, &network->layer[l]);
    for (int b = 1; b < count; b++)
        blocks[b].offset =
            blocks[b - 1].offset + blocks[b - 1].deltas.count * blocks[b - 1].inputs.count;
}

int64_t pair_entries(const Network *network) {
    int64_t entries = 0;
    for (int l = 0; l < network->depth; l++) {
        for (int m = 0; m <= l; m++) {
            PairBlock block = layers_block(network, &network->layer[l], &network->layer[m]);
            entries += block.deltas.count * block.inputs.count;
        }
    }
    return entries;
}

int64_t matrix_entries(const Fit *fit) {
    if (fit->system == SYSTEM_DUAL)
        return system_order(fit) * system_order(fit);
    if (fit->system == SYSTEM_NONE)
        return 0;
    if (fit->system == SYSTEM_DIAGONAL)
        return fit->network.weights;
    return pair_entries(&fit->network) + (fit->system == SYSTEM_NORMAL ? fit->network.weights : 0);
}
