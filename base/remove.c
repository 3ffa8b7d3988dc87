#include "base/remove.h"

#include <errno.h>
#include <ftw.h>
#include <stdio.h>
#include <unistd.h>

#define MAX_OPEN_DIRS 16

/* What cannot be removed shows at the end, as a directory that is not empty. */
static int remove_entry(const char *path, const struct stat *st, int type,
			struct FTW *where)
{
	(void)st;
	(void)type;
	return remove(path) < 0 && where->level == 0 ? -1 : 0;
}

int remove_tree(const char *path)
{
	int rc = nftw(path, remove_entry, MAX_OPEN_DIRS,
		      FTW_DEPTH | FTW_PHYS | FTW_MOUNT);

	return rc < 0 && errno != ENOENT ? -errno : 0;
}
