/* Keeps what a mount's callers are using from being evicted. */
#pragma once

#include "fs/mount.h"
#include "resolver/snapshot.h"

/* Makes room for a file that is being opened, and for the rest of its build. */
int holds_admit(struct visit *visit, const struct spot *spot);

/* Sets mount->holds, once the mount's other parts are open. */
int holds_open(struct mount *mount, struct error *err);

/* Called once a second, after the pins of dead processes have gone. */
void holds_sweep(struct mount *mount);

/* Also when holds_open has failed or was never reached. */
void holds_close(struct mount *mount);
