/* Keeps what a mount's callers are using from being evicted. */
#pragma once

#include "fs/mount.h"

/* Sets mount->holds, once the mount's other parts are open. */
int holds_open(struct mount *mount, struct error *err);

/* Called once a second, after the pins of dead processes have gone. */
void holds_sweep(struct mount *mount);

/* Also when holds_open has failed or was never reached. */
void holds_close(struct mount *mount);
