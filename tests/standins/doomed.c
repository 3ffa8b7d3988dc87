/*
 * For LD_PRELOAD: once the file named in DOOM exists, every program is killed
 * as it starts, as in a cgroup that has no memory left.
 */
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

__attribute__((constructor)) static void die_if_doomed(void)
{
	const char *path = getenv("DOOM");

	if (path && access(path, F_OK) == 0)
		raise(SIGKILL);
}
