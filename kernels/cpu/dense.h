/* The CPU's engines, for the minibatch methods. */
#ifndef MARQ_KERNELS_CPU_DENSE_H
#define MARQ_KERNELS_CPU_DENSE_H

#include "kernels/cpu/crew.h"

Engines cpu_engines(void);

#endif
