/* OP_UPDATE: the rule of the fit's method. See tile.h for what must be defined first. */
#ifndef MARQ_KERNELS_UPDATE_H
#define MARQ_KERNELS_UPDATE_H

#include "kernels/cg.h"
#include "kernels/quickprop.h"
#include "kernels/rprop.h"
#include "kernels/scg.h"

TEAM void rule_update(const Fit *fit) {
    if (fit->rules.method == MARQ_RPROP)
        rule_rprop(fit);
    else if (fit->rules.method == MARQ_QUICKPROP)
        rule_quickprop(fit);
    else if (fit->rules.method == MARQ_SCG)
        rule_scg(fit);
    else
        rule_cg(fit);
}

#endif
