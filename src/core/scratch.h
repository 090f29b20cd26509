#ifndef MARQ_CORE_SCRATCH_H
#define MARQ_CORE_SCRATCH_H

/* Opens a file in the folder that has no name, and so cannot be left behind. On failure it gives -1
 * and sets errno. */
int scratch_open(const char *folder);

#endif
