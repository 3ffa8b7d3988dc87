#include "fs/holds.h"

int holds_open(struct mount *mount, struct error *err)
{
	(void)mount;
	(void)err;
	return 0;
}

void holds_sweep(struct mount *mount)
{
	(void)mount;
}

void holds_close(struct mount *mount)
{
	(void)mount;
}
