#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <time.h>

#include "base/file.h"
#include "base/str.h"
#include "cache/store/layout.h"

/* A live download writes far more often than this. */
#define ABANDONED_AFTER_S 86400

int store_write_error(const struct store *store, struct error *err)
{
	if (errno == ENOSPC || errno == EDQUOT)
		return error_set(err, ENOSPC,
				 "the cache %s has no room left; free some, or "
				 "choose another with cache=",
				 store->path);

	/* An ENOENT from here would pass for a missing kernel. */
	error_format_errno(err, "cannot write to the cache %s", store->path);
	if (err->code == ENOENT)
		err->code = EIO;
	return error_result(err);
}

int temp_create(struct store *store, char name[TEMP_NAME_SIZE],
		struct error *err)
{
	const int flags = O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC;
	uint64_t random;

	if (getrandom(&random, sizeof(random), 0) < 0)
		return error_errno(err, "cannot name a temporary file");
	str_format(name, TEMP_NAME_SIZE, "tmp/%016" PRIx64, random);

	int fd = openat(store->fd, name, flags, 0600);
	if (fd < 0 && errno == ENOENT &&
	    file_make_parents(store->fd, name, 0700) == 0)
		fd = openat(store->fd, name, flags, 0600);
	return fd < 0 ? store_write_error(store, err) : fd;
}

int temp_publish(struct store *store, const char *name, const char *path,
		 struct error *err)
{
	int rc = renameat(store->fd, name, store->fd, path);

	if (rc < 0 && errno == ENOENT &&
	    file_make_parents(store->fd, path, 0700) == 0)
		rc = renameat(store->fd, name, store->fd, path);
	return rc < 0 ? store_write_error(store, err) : 0;
}

int temp_replace(struct store *store, const char *path, const char *text,
		 struct error *err)
{
	char name[TEMP_NAME_SIZE];
	auto_close int fd = temp_create(store, name, err);

	if (fd < 0)
		return fd;

	int rc = file_write(fd, text, strlen(text)) < 0 ?
			 store_write_error(store, err) :
			 temp_publish(store, name, path, err);
	if (rc < 0)
		unlinkat(store->fd, name, 0);
	return rc;
}

void temp_sweep(struct store *store)
{
	auto_strings struct strings names = { 0 };

	file_list(store->fd, "tmp", &names);
	for (size_t i = 0; i < names.count; i++) {
		char path[PATH_MAX];
		struct stat st;

		STR_FORMAT(path, "tmp/%s", names.items[i]);
		if (fstatat(store->fd, path, &st, AT_SYMLINK_NOFOLLOW) == 0 &&
		    time(NULL) - st.st_ctime > ABANDONED_AFTER_S)
			unlinkat(store->fd, path, 0);
	}
}
