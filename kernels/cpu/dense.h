/* The CPU's engines, for the minibatch methods. */
#ifndef MARQ_KERNELS_CPU_DENSE_H
#define MARQ_KERNELS_CPU_DENSE_H

#include "kernels/cpu/crew.h"

Engines cpu_engines(void);

/* A CPU back end's crew, without a team or scratch. */
Crew cpu_crew(const Backend *backend);

#endif
