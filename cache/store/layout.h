/*
 * What the files of this folder share. The layout is in docs/cache.md.
 */
#pragma once

#include <limits.h>

#include "base/digest.h"
#include "cache/store/store.h"

#define TEMP_NAME_SIZE 48
#define BLOB_PATH_SIZE 192
#define SCOPE_SIZE 96
#define CHECKED_SLOTS 16384

struct seed {
	int fd;
	bool is_ours; /* and not a Hugging Face cache */
	char path[PATH_MAX];
};

struct store {
	int fd;
	struct seed *seeds;
	size_t seed_count;
	char path[PATH_MAX];
	char public_scope[SCOPE_SIZE];
	char private_scope[SCOPE_SIZE]; /* "" without a token */

	/* Fingerprints of receipts known to hold. A clash costs a check. */
	pthread_mutex_t lock;
	uint8_t checked[CHECKED_SLOTS][16];
};

/* -ENODATA, with no sentence, if the directory does not say it is a cache. */
int store_check_format(int fd, const char *path, struct error *err);

/* Where a blob's file is in "blobs" or in "receipts". */
void blob_path(const char *folder, const struct digest *id,
	       char path[BLOB_PATH_SIZE]);

/* Creates an empty file in tmp/. Returns a descriptor for reading too. */
int temp_create(struct store *store, char name[TEMP_NAME_SIZE],
		struct error *err);

/* Renames it to `path`, making the directories on the way. */
int temp_publish(struct store *store, const char *name, const char *path,
		 struct error *err);

/* Both of these, for a file that is all in memory. */
int temp_replace(struct store *store, const char *path, const char *text,
		 struct error *err);

/* Removes what a process that died long ago left behind. */
void temp_sweep(struct store *store);

/* The sentence for a write that failed with errno. */
int store_write_error(const struct store *store, struct error *err);
