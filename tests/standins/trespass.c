/*
 * Preloaded into kernelsfs, it makes a worker that gets SIGWINCH try to create
 * the file TRESPASS_FILE, and write the errno to standard error.
 */
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>

static const char *path;

static void trespass(int number)
{
	int saved = errno;

	(void)number;
	errno = 0;
	open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
	dprintf(2, "trespass: errno %d\n", errno);
	errno = saved;
}

__attribute__((constructor)) static void start(void)
{
	path = getenv("TRESPASS_FILE");
	signal(SIGWINCH, trespass);
}
