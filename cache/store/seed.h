/*
 * Other caches that a store reads from and never writes to. A kernelsfs cache
 * adds its records to the store's own, for the same endpoint and token. A
 * Hugging Face cache has only bytes to offer.
 */
#pragma once

#include "cache/store/blob.h"

/* Before the store is used. */
int store_add_seed(struct store *store, const char *path, struct error *err);

/* A file of a repository. A Hugging Face cache may have it under that name. */
struct seed_wanted {
	const struct blob *blob;
	const char *id;
	const char *commit;
	const char *path;
	const char *subject;
};

/*
 * Copies a blob in from the first seed whose copy passes the checks that a
 * download would. Blocks. -ENODATA, with no sentence, if none has one.
 */
int seed_take(struct store *store, const struct seed_wanted *wanted,
	      struct error *err);
