#include "vault.h"

static bool wants(void *vault, bool last) {
    (void)vault, (void)last;
    return true;
}

static void save(void *user, const Snapshot *state, const Outcome *so_far) {
    (void)so_far;
    Vault *vault = user;
    snapshot_free(&vault->state);
    for (const SnapshotField *field = state->fields; field; field = field->next)
        snapshot_values(&vault->state, field->name, field->values, field->count);
}

Keeper *vault_open(Vault *vault) {
    *vault = (Vault){.keeper = {wants, save, .user = vault}};
    return &vault->keeper;
}

Keeper *vault_reopen(Vault *vault) {
    vault->state.restoring = true;
    vault->keeper = (Keeper){wants, save, vault, .resumed = &vault->state};
    return &vault->keeper;
}
