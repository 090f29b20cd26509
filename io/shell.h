/* Words of a command that can be pasted into a shell. */
#ifndef MARQ_IO_SHELL_H
#define MARQ_IO_SHELL_H

#include "core/arena.h"

/* The word, quoted if it needs that. Control characters and bytes that are not UTF-8 take $'...',
 * which bash, zsh and ksh read. A lack of memory is left in the arena. */
const char *shell_word(const char *word, Arena *arena);

#endif
