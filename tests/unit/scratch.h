/* A temporary folder that is a test's working directory, and files in it. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <fcntl.h>
#include <ftw.h>
#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/str.h"

#define scratch_test(test) \
	cmocka_unit_test_setup_teardown(test, scratch_enter, scratch_leave)

#define assert_contains(text, part)                                  \
	do {                                                         \
		if (!strstr(text, part))                             \
			fail_msg("\"%s\" lacks \"%s\"", text, part); \
	} while (0)

#define skip_without(what)                         \
	do {                                       \
		print_message("needs %s\n", what); \
		skip();                            \
	} while (0)

/* Its absolute path, without links. */
static char scratch[PATH_MAX];

static inline int scratch_enter(void **state)
{
	const char *parent = getenv("TMPDIR");

	(void)state;
	STR_FORMAT(scratch, "%s/kernelsfs-XXXXXX", parent ? parent : "/tmp");
	if (!mkdtemp(scratch) || chdir(scratch) < 0)
		return -1;
	return getcwd(scratch, sizeof(scratch)) ? 0 : -1;
}

static inline int scratch_remove(const char *path, const struct stat *st,
				 int type, struct FTW *walk)
{
	(void)st, (void)type, (void)walk;
	return remove(path);
}

static inline int scratch_leave(void **state)
{
	(void)state;
	if (chdir("/") < 0)
		return -1;
	return nftw(scratch, scratch_remove, 16,
		    FTW_DEPTH | FTW_PHYS | FTW_MOUNT);
}

static inline void put_bytes(const char *path, const void *data, size_t length)
{
	assert_int_equal(file_make_parents(AT_FDCWD, path, 0755), 0);
	auto_close int fd =
		open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0755);
	assert_true(fd >= 0);
	assert_int_equal(file_write(fd, data, length), 0);
}

static inline void put(const char *path, const char *text)
{
	put_bytes(path, text, strlen(text));
}

/* Builds a shared library from C source. */
static inline void compile(const char *path, const char *source,
			   const char *flags)
{
	char command[1024];

	put("source.c", source);
	assert_int_equal(file_make_parents(AT_FDCWD, path, 0755), 0);
	STR_FORMAT(command, "cc -shared -fPIC -o '%s' '%s/source.c' %s", path,
		   scratch, flags);
	assert_int_equal(system(command), 0);
}
