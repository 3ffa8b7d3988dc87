#include "base/file.h"

#include <fcntl.h>
#include <limits.h>
#include <sys/stat.h>

#include "base/str.h"

static int fail(int code)
{
	errno = code;
	return -code;
}

int file_read(int fd, size_t limit, struct buffer *out)
{
	char chunk[16384];
	ssize_t length;

	do {
		length = TEMP_FAILURE_RETRY(read(fd, chunk, sizeof(chunk)));
		if (length < 0)
			return -errno;
		if (out->length + (size_t)length > limit)
			return fail(EFBIG);
		if (!buffer_add(out, chunk, (size_t)length))
			return fail(ENOMEM);
	} while (length > 0);
	return 0;
}

int file_read_at(int dir_fd, const char *path, size_t limit, struct buffer *out)
{
	auto_close int fd = openat(dir_fd, path, O_RDONLY | O_CLOEXEC);

	return fd < 0 ? -errno : file_read(fd, limit, out);
}

int file_write(int fd, const void *data, size_t length)
{
	for (const char *at = data; length > 0;) {
		ssize_t written = TEMP_FAILURE_RETRY(write(fd, at, length));

		if (written < 0)
			return -errno;
		at += written;
		length -= (size_t)written;
	}
	return 0;
}

int file_make_parents(int dir_fd, const char *path, mode_t mode)
{
	char parent[PATH_MAX];

	if (!STR_COPY(parent, path))
		return fail(ENAMETOOLONG);
	for (char *at = parent; *at && (at = strchr(at + 1, '/'));) {
		*at = '\0';
		if (mkdirat(dir_fd, parent, mode) < 0 && errno != EEXIST)
			return -errno;
		*at = '/';
	}
	return 0;
}

int file_list(int dir_fd, const char *path, struct strings *names)
{
	auto_close int fd =
		openat(dir_fd, path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (fd < 0)
		return -errno;
	auto_closedir DIR *dir = fdopendir(fd);
	if (!dir)
		return -errno;
	take_fd(&fd);

	for (;;) {
		errno = 0;
		const struct dirent *entry = readdir(dir);

		if (!entry)
			return -errno;
		if (str_equal(entry->d_name, ".") ||
		    str_equal(entry->d_name, ".."))
			continue;
		if (!strings_add(names, entry->d_name))
			return fail(ENOMEM);
	}
}
