/* A keeper that holds the latest state in memory. */
#ifndef MARQ_TESTS_BACKEND_VAULT_H
#define MARQ_TESTS_BACKEND_VAULT_H

#include "train/train.h"

typedef struct {
    Keeper keeper;
    Snapshot state; /* the caller frees it */
} Vault;

/* For a fresh run, and for one that goes on from the state. */
Keeper *vault_open(Vault *vault);
Keeper *vault_reopen(Vault *vault);

#endif
