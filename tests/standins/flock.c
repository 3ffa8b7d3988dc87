/*
 * For LD_PRELOAD: flock as on a file system that refuses it (-DREFUSE), or on
 * one where each node's locks are its own.
 */
#include <errno.h>
#include <sys/file.h>

int flock(int fd, int operation)
{
	(void)fd;
	(void)operation;
#ifdef REFUSE
	errno = ENOLCK;
	return -1;
#else
	return 0;
#endif
}
