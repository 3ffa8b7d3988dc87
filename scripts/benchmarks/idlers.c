/*
 * usage: idlers COUNT LINK
 *
 * Starts that many processes, each of which reads the link, and prints a line
 * when all have. They live until standard input ends.
 */
#include <err.h>
#include <limits.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

static void idle(const char *link, int report)
{
	char text[PATH_MAX];
	bool has_read = readlink(link, text, sizeof(text)) > 0;

	if (write(report, &has_read, sizeof(has_read)) < 0)
		_exit(1);
	_exit(read(STDIN_FILENO, text, 1) < 0);
}

int main(int argc, char **argv)
{
	int reports[2];

	if (argc != 3)
		errx(2, "usage: idlers COUNT LINK");
	if (pipe(reports) < 0)
		err(1, "pipe");
	for (long left = strtol(argv[1], NULL, 10); left > 0; left--) {
		bool has_read = false;
		pid_t pid = fork();

		if (pid < 0)
			err(1, "fork");
		if (pid == 0)
			idle(argv[2], reports[1]);
		if (read(reports[0], &has_read, sizeof(has_read)) < 0 ||
		    !has_read)
			errx(1, "cannot read %s", argv[2]);
	}
	puts("ready");
	fflush(stdout);
	while (wait(NULL) > 0)
		continue;
	return 0;
}
